"""Define the `notifications` section."""

from typing import Annotated, Literal

from pydantic import Field

from autoheal.config.selector import Selector
from autoheal.config.types import LabelSelector, Section, any_case
from autoheal.records.events import NOTIFIABLE, NOTIFIED_BY_DEFAULT

EventName = Annotated[Literal[NOTIFIABLE], any_case(*NOTIFIABLE)]  # type: ignore[valid-type]


class Notification(Section):
    url_file: str = Field(min_length=1)
    """A file that holds one Apprise URL."""
    events: tuple[EventName, ...] = Field(default=NOTIFIED_BY_DEFAULT, min_length=1)
    """What to send. By default fences and replacements, and all that needs manual action."""
    selector: LabelSelector = Selector()
    """A label selector: the nodes to notify about. An event that is about no node has no labels."""
