"""Read the errors of a Redfish service."""

from autoheal_providers._http import Answer, Complaint, joined
from autoheal_providers._logins import LoginRefused

_Place = tuple[str | int, ...]

_TRY_LATER = {
    "ResourceInStandby",
    "ResourceInUse",
    "ServiceTemporarilyUnavailable",
    "InvalidOperationForSystemState",  # iLO, as just after another reset
    "SWC0700",  # iDRAC is not ready
    "SYS518",  # the same
}


def read_error(answer: Answer) -> Complaint:
    messages = [_message(answer, place) for place in _places(answer)]
    general = joined(answer.text_at("error", "code"), answer.text_at("error", "message"))
    names = _names(answer)
    is_passing = bool(names & _TRY_LATER) and "InternalError" not in names
    return Complaint(joined(*messages, by="; ") or general or answer.text_at("message"), is_passing)


def require_login(answer: Answer) -> Answer:
    if answer.status == 401 or "UnauthorizedLoginAttempt" in _names(answer):  # iLO's
        raise LoginRefused(answer.summary())
    return answer


def _places(answer: Answer) -> list[_Place]:
    return answer.places_in("error", "@Message.ExtendedInfo") or answer.places_in("Messages")  # iLO 4


def _id(answer: Answer, place: _Place) -> str:
    return answer.text_at(*place, "MessageId") or answer.text_at(*place, "MessageID")  # iLO 4


def _names(answer: Answer) -> set[str]:
    """Return the messages' ids, without their registries and versions."""
    ids = [answer.text_at("error", "code"), *(_id(answer, place) for place in _places(answer))]
    return {each.rpartition(".")[2] for each in ids}


def _message(answer: Answer, place: _Place) -> str:
    """Return the id and the text. iLO sends no text, but only the values that would be filled into it."""
    values = (answer.text_at(*each) for each in answer.places_in(*place, "MessageArgs"))
    return joined(_id(answer, place), answer.text_at(*place, "Message") or joined(*values, by=", "))
