"""The order of the commits that the page draws."""

from autoheal.apps.argocd.application import Application
from autoheal.diagnosis.page.commits import CommitLog
from tests.apps.samples import synced


def test_a_commit_that_comes_in_the_second_of_the_last_sync_is_the_later_one():
    raw, log = synced(), CommitLog()
    raw["status"]["sync"]["revision"] = "b" * 40
    first = log.commits(Application(raw))
    assert [each["revision"][0] for each in first] == ["a", "b"]
    raw["status"]["reconciledAt"] = "2030-01-01T00:03:00Z"
    assert log.commits(Application(raw)) == first
