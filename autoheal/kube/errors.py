"""Define the one exception that every failed request raises, and the usual ways to handle it."""

import re
from collections.abc import Callable, Mapping
from typing import TypeVar

from autoheal.errors import Failure

T = TypeVar("T")

CONFLICT_TRIES = 8
# An admission webhook, a quota and a namespace that is being deleted answer 403 too, in other words.
_LACKS_A_RIGHT = re.compile(r'forbidden: User ".*" cannot ')


class ApiError(Failure):
    """A request failed. `status` is the HTTP status, or 0 if no answer came."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.causes: Mapping[str, str] = {}  # the server's details.causes: the message of each reason
        self.retry_after = 0.0  # in seconds; above 0 only if the request was throttled

    @property
    def not_found(self) -> bool:
        return self.status == 404

    @property
    def conflict(self) -> bool:
        """Tell whether the object has changed, or already exists."""
        return self.status == 409


def refusal(status: int, method: str, path: str, detail: str) -> ApiError:
    """Turn the server's refusal into an error, which names the fix where one is known."""
    if status == 401:
        detail = "the API server rejected the credentials: log in again, or choose another --kubeconfig"
    elif status == 403 and _LACKS_A_RIGHT.search(detail):
        detail += ": grant that right to this user with a Role or ClusterRole"
    elif status == 404 and path.startswith("/apis/autoheal.dev/") and path.count("/") == 4:
        detail = "autoheal's CRDs are not installed: run `autoheal crds | kubectl apply -f -`"
    elif status == 404 and path.startswith("/apis/argoproj.io/") and path.endswith("/applications"):
        detail = (
            "there is no Argo CD: install it, set apps.kubeconfig to its cluster, or apps.enabled to false"
        )
    else:
        detail = f"{method} {path} was answered {status}: {detail}"
    return ApiError(status, detail)


def unless_missing(request: Callable[[], T]) -> T | None:
    """Run a request, and return None if the API server answers 404."""
    try:
        return request()
    except ApiError as error:
        if not error.not_found:
            raise
        return None


def retry_on_conflict(write: Callable[[], T]) -> T:
    """Run a write again if its object was changed or deleted meanwhile. It must read afresh each time."""
    for _ in range(CONFLICT_TRIES - 1):
        try:
            return write()
        except ApiError as error:
            if not (error.conflict or error.not_found):
                raise
    return write()
