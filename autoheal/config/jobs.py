"""Define the `jobs` section, and how the config names the template of a Job."""

import re
from functools import partial
from typing import Annotated

from pydantic import AfterValidator, WithJsonSchema

from autoheal.config.types import Section

_NAMESPACE = r"^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$"
_CRON_JOB = r"^([a-z0-9]([a-z0-9.-]{0,50}[a-z0-9])?)?$"


def _checked(pattern: str, kind: str, example: str, name: str) -> str:
    if not re.fullmatch(pattern, name):
        raise ValueError(f"{name!r} is not the name of a {kind}: write only the name, like {example}")
    return name


def _is_no_switch(name: str) -> str:
    if name in ("never", "none", "off", "false"):
        raise ValueError(f'{name!r} would name a CronJob: write "" for no Job')
    return name


Template = Annotated[
    str,
    AfterValidator(_is_no_switch),
    AfterValidator(partial(_checked, _CRON_JOB, "CronJob", "restart-kubelet")),
    WithJsonSchema({"type": "string", "pattern": _CRON_JOB}),
]


class Jobs(Section):
    namespace: Annotated[
        str,
        AfterValidator(partial(_checked, _NAMESPACE, "namespace", "autoheal-jobs")),
        WithJsonSchema({"type": "string", "pattern": _NAMESPACE}),
    ] = "autoheal-jobs"
    """Where the suspended CronJobs are that serve as templates, and where their Jobs run."""
