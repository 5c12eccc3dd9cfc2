"""Define the `budget` section."""

from datetime import timedelta
from fractions import Fraction

from pydantic import Field

from autoheal.config.types import Contradiction, Period, PointsOrAuto, Section, Share

SMALLEST_AUTO_LIMIT = 30


class Costs(Section):
    fix: int = Field(default=1, ge=1)
    """Points for a run of fixJob."""
    fence: int = Field(default=2, ge=1)
    """Points for powering a machine off."""
    reboot: int = Field(default=2, ge=1)
    """Points for a reboot."""
    replace: int = Field(default=4, ge=1)
    """Points for a replacement."""
    app_heal: int = Field(default=1, ge=1)
    """Points for one heal of an Application."""


class Breaker(Section):
    failures: int = Field(default=3, ge=1, le=100)
    """The breaker opens when repairs of this many different nodes or apps fail in a row."""
    cooldown: Period = timedelta(minutes=15)
    """How long the breaker stays open before it allows one repair as a trial."""
    max_trials: int = Field(default=3, ge=1, le=10)
    """After this many failed trial repairs of nodes, the breaker stays open until it is reset."""


class Budget(Section):
    window: Period = timedelta(hours=1)
    """The sliding window over which points and failures are counted."""
    limit: PointsOrAuto = None
    """The most points to spend in any window. auto is 30, or one for every two nodes if that is more."""
    costs: Costs = Costs()
    app_share: Share = Fraction(1, 2)
    """How much of the limit apps may spend."""
    breaker: Breaker = Breaker()

    def costs_in_use(self, unused: set[str]) -> dict[str, int]:
        """Return each cost by its key. A step that is switched off need not be affordable."""
        return self.costs.model_dump(by_alias=True, exclude=unused)

    def check_affordable(self, unused: set[str]) -> None:
        for key, cost in self.costs_in_use(unused).items():
            if cost > (limit := self.limit_for(0)):
                fix = "lower it, or raise budget.limit"
                raise Contradiction(f"budget.costs.{key}", f"{cost} is above the limit of {limit}: {fix}")

    def limit_for(self, node_count: int) -> int:
        return self.limit or max(SMALLEST_AUTO_LIMIT, node_count // 2)

    def app_limit(self, limit: int) -> int:
        return int(limit * self.app_share)
