"""Remember the flags that chose the cluster, so that each command that is printed can repeat them."""

from typer import CallbackParam

_given: dict[str, str | None] = dict.fromkeys(("--kubeconfig", "--context", "--namespace"))


def remember(flag: CallbackParam, value: str | None) -> str | None:
    _given[flag.opts[0]] = value
    return value


def chosen_flags() -> tuple[str, ...]:
    return tuple(word for flag, value in _given.items() if value for word in (flag, value))


def with_chosen_flags(message: str) -> str:
    from autoheal.diagnosis.text.commands import flagged_message

    return flagged_message(message, chosen_flags())
