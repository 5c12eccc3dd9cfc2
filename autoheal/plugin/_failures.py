"""Define the two ways in which a call can fail, and tell which of them an HTTP status means."""

from datetime import timedelta


class Rejected(Exception):
    """The call certainly did nothing. The budget is refunded, and a retryable call is tried again later."""

    def __init__(self, message: str, *, retryable: bool = False, retry_after: timedelta | None = None):
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = retry_after


class OutcomeUnknown(Exception):
    """The call may have taken effect, so it is never repeated. Any other exception means the same."""


def http_failure(
    status: int, message: str, *, retry_after: timedelta | None = None
) -> Rejected | OutcomeUnknown:
    """Return the exception for a status that is no success. Prefer the API's error code if it says more."""
    if status == 429:
        return Rejected(message, retryable=True, retry_after=retry_after)
    # A 408 can come from a proxy that has passed the call on, and a 409 from the action being under way.
    if 400 <= status < 500 and status not in (408, 409):
        return Rejected(message)
    return OutcomeUnknown(message)
