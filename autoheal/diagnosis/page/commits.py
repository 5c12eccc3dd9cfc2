"""Finds when each commit reached an app.

Argo CD records a time only for a sync. For a commit that needed none, we know only between which two
of its comparisons the commit came. Such a commit is synced at the app's next drift, and nothing in the
Application tells that sync from a deploy. So the page never gives a sync's time as the commit's own.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from autoheal.apps.argocd.application import Application, listed
from autoheal.diagnosis.text.sections import short
from autoheal.kube.client import Json

MAX_SIGHTINGS = 10  # for each app, as in Argo CD's own history


@dataclass(frozen=True)
class _Sighting:
    revisions: list[str]
    after: str  # Argo CD's times all have one format, so they compare as text
    by: str


class CommitLog:
    """Remembers the commits that needed no sync, for as long as `autoheal ui` runs."""

    def __init__(self) -> None:
        self._sightings: dict[str, list[_Sighting]] = {}
        self._compared: dict[str, str] = {}  # when each app was last seen to be Synced

    def commits(self, app: Application) -> list[Json]:
        self._observe(app)
        return list(self._commits_of(app))

    def _observe(self, app: Application) -> None:
        revisions, at = listed(app.comparison, "revision"), app.status.get("reconciledAt")
        if not (revisions and at) or app.sync != "Synced" or app.raw.get("operation"):
            return
        seen = self._sightings.setdefault(app.target, [])
        latest, since, _ = (self._in_order(app) or [([], "", "")])[-1]
        if revisions != latest:
            after = max(since, self._compared.get(app.target, "")) or app.metadata["creationTimestamp"]
            seen[:] = [*seen, _Sighting(revisions, after, at)][-MAX_SIGHTINGS:]
        self._compared[app.target] = at

    def _in_order(self, app: Application) -> list[tuple[list[str], str, str]]:
        """Return the syncs and sightings. Times are whole seconds, and within one a sighting comes last."""
        found = [(revisions, at, "") for revisions, at in _syncs(app)]
        found += [(each.revisions, each.by, each.after) for each in self._sightings.get(app.target, ())]
        return sorted(found, key=lambda each: each[1])

    def _commits_of(self, app: Application) -> Iterator[Json]:
        previous: list[str] = []
        for revisions, at, after in self._in_order(app):
            if revisions != previous:  # a later sync of the same commit is a heal
                revision = ", ".join(map(short, revisions))
                yield {"at": at, "after": after or None, "target": app.target, "revision": revision}
            previous = revisions


def _syncs(app: Application) -> list[tuple[list[str], str]]:
    return [(listed(each, "revision"), each["deployedAt"]) for each in app.history if each.get("deployedAt")]
