"""Read Compute Engine's instances and managed instance groups, and start operations on them."""

import re
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from autoheal.plugin import OutcomeUnknown, Rejected
from autoheal_providers._http import Answer, Complaint, joined
from autoheal_providers._token_api import TokenApi

NAME = r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?"

_CREATED_BY = re.compile(rf"projects/[0-9]+/((?:zones|regions)/{NAME}/instanceGroupManagers/{NAME})")
# A call's reason is written like quotaExceeded, and an operation's code like QUOTA_EXCEEDED.
_TRY_LATER = re.compile(
    r"(user)?RateLimitExceeded|quotaExceeded|resource(NotReady|InUseByAnotherResource|OperationRateExceeded)"
    r"|zoneResourcePoolExhausted(WithDetails)?",
    re.IGNORECASE,
)


class _Resource(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class _MetadataItem(_Resource):
    key: str
    value: str = ""


class _Metadata(_Resource):
    items: list[_MetadataItem] = []


class _Disk(_Resource):
    type: str = ""


class Instance(_Resource):
    id: str  # a recreated instance keeps its name, and gets a new id
    status: str
    metadata: _Metadata = _Metadata()
    disks: list[_Disk] = []

    @property
    def group(self) -> str:
        """Return the path of the group that made it, or "". It may have left that group since."""
        created_by = next((item.value for item in self.metadata.items if item.key == "created-by"), "")
        match = _CREATED_BY.fullmatch(created_by)
        return match[1] if match else ""

    @property
    def has_local_ssd(self) -> bool:
        return any(disk.type == "SCRATCH" for disk in self.disks)


class Member(_Resource):
    instance: str = ""  # a URL
    current_action: str
    target_status: str = "RUNNING"


class _LifecyclePolicy(_Resource):
    default_action_on_failure: str = "REPAIR"
    on_failed_health_check: str = "DEFAULT_ACTION"


class _Group(_Resource):
    instance_lifecycle_policy: _LifecyclePolicy = _LifecyclePolicy()


class _Members(_Resource):
    managed_instances: list[Member] = []
    next_page_token: str = ""


class Project:
    """Each path is relative to the project, like zones/ZONE/instances/NAME."""

    def __init__(self, api: TokenApi, name: str) -> None:
        self._api = api
        self._root = f"/compute/v1/projects/{name}/"

    def instance(self, path: str) -> Instance | None:
        answer = self._api.call("GET", self._root + path)
        return None if _is_missing(answer, path) else answer.parse(Instance)

    def member(self, group: str, instance: str) -> Member | None:
        """Return the group's entry for the instance, or None if it is not in that group."""
        tokens: list[str] = []
        while True:
            params = {"pageToken": tokens[-1]} if tokens else None
            answer = self._api.call("POST", f"{self._root}{group}/listManagedInstances", params=params)
            if _is_missing(answer, group):
                return None
            page = answer.parse(_Members)
            found = next((it for it in page.managed_instances if it.instance.endswith(f"/{instance}")), None)
            if found or not page.next_page_token:
                return found
            if page.next_page_token in tokens:
                raise OutcomeUnknown(f"Compute Engine's list of the instances in {group} has no end")
            tokens.append(page.next_page_token)

    def recreates_stopped(self, group: str) -> bool:
        """Tell whether the group recreates a stopped instance, as one that has failed or is unhealthy."""
        policy = self._api.call("GET", self._root + group).parse(_Group).instance_lifecycle_policy
        actions = {policy.default_action_on_failure, policy.on_failed_health_check}
        return actions - {"DEFAULT_ACTION"} != {"DO_NOTHING"}

    def start_operation(self, path: str, request_id: str, body: Any = None, **params: str) -> None:
        answer = self._api.call("POST", self._root + path, body, {"requestId": request_id, **params})
        answer.require_success()
        if code := answer.text_at("error", "errors", 0, "code"):
            cause = answer.quote(joined(code, answer.text_at("error", "errors", 0, "message")))
            message = f"Compute Engine's operation failed with {cause}"
            raise Rejected(message, retryable=True) if _is_passing(code) else OutcomeUnknown(message)


def read_error(answer: Answer) -> Complaint:
    reason = _reason(answer)
    return Complaint(joined(reason, answer.text_at("error", "message")), _is_passing(reason))


def _is_passing(code: str) -> bool:
    return bool(_TRY_LATER.fullmatch(code.replace("_", "")))


def _reason(answer: Answer) -> str:
    return answer.text_at("error", "errors", 0, "reason")


def _is_missing(answer: Answer, path: str) -> bool:
    """Tell whether this very resource does not exist. A project that is not found has the same reason."""
    names_it = f"/{path}'" in answer.text_at("error", "message")
    return answer.status == 404 and _reason(answer) == "notFound" and names_it
