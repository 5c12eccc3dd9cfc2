"""Define a gate: a Prometheus query that holds steps while it returns any series."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, Field, WithJsonSchema

from autoheal.config.steps import ALL_STEPS, Steps
from autoheal.config.types import BASE_URL_PATTERN, Period, Section, checked_base_url
from autoheal.durations import format_duration

LONGEST_TIMEOUT = timedelta(seconds=30)
_LABEL = r"^([A-Za-z_][A-Za-z0-9_./-]*)?$"  # OpenTelemetry's names have dots


def _not_too_long(timeout: timedelta) -> timedelta:
    if timeout > LONGEST_TIMEOUT:
        raise ValueError(f"must be at most {format_duration(LONGEST_TIMEOUT)}")
    return timeout


def _checked_label(name: str) -> str:
    if not re.fullmatch(_LABEL, name):
        raise ValueError(f"{name!r} is not the name of a label: write only the name, like node")
    return name


class Gate(Section):
    name: str = Field(min_length=1, max_length=63)
    """The gate's name in messages."""
    url: Annotated[
        str, AfterValidator(checked_base_url), WithJsonSchema({"type": "string", "pattern": BASE_URL_PATTERN})
    ]
    """The address of Prometheus, without /api/v1."""
    query: str = Field(min_length=1, max_length=4000)
    """PromQL. Each series that it returns holds the steps of every node."""
    node_label: Annotated[
        str, AfterValidator(_checked_label), WithJsonSchema({"type": "string", "pattern": _LABEL})
    ] = ""
    """A series holds only the Node that this label names. If it names none, the series holds every node."""
    steps: Steps = ALL_STEPS
    """The steps that it applies to."""
    token_file: str = ""
    """A file that holds a bearer token."""
    ca_file: str = ""
    """A file that holds the certificates to trust."""
    timeout: Annotated[Period, AfterValidator(_not_too_long)] = timedelta(seconds=10)
    """With no answer in this time, the gate holds the steps."""
