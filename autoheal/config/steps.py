"""Define how the config names the steps of a repair."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from autoheal.config.types import any_case

_Step = Literal["Cordon", "Drain", "Fix", "Fence", "Reboot", "Replace"]
_ApprovedStep = Literal["Drain", "Fix", "Fence", "Reboot", "Replace"]
ALL_STEPS: tuple[_Step, ...] = get_args(_Step)

Steps = Annotated[tuple[Annotated[_Step, any_case(*ALL_STEPS)], ...], Field(min_length=1)]
ApprovedSteps = tuple[Annotated[_ApprovedStep, any_case(*ALL_STEPS)], ...]
