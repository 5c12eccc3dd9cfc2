"""An Argo CD app fights a rival writer: it is healed with growing waits, paused, and freed by a commit."""

from autoheal.budget.store import BudgetStore
from autoheal.kube.client import Json
from autoheal.kube.resources import DEPLOYMENTS
from autoheal.records.budget import Spent
from autoheal.sandbox.argo import Argo
from autoheal.sandbox.argo_objects import application
from autoheal.sandbox.demo.act import confirm, expect
from autoheal.sandbox.git import Repository
from autoheal.sandbox.stage import Stage
from autoheal.sandbox.workloads import Rival, deployment

APP = "shop"
_IN_GIT, _RIVAL_WANTS, _HEALS = 3, 5, 4
# Longer than it takes to believe drift that follows a sync at once.
CONFIG = {"enabled": True, "stableAfter": "6s", "retry": {"backoff": {"duration": "1s"}}}


def play(stage: Stage) -> None:
    assert stage.argo
    stage.narrator.heading("An app that keeps drifting is healed, and then paused")
    before = _show_budget(stage)
    repository = _deploy(stage, stage.argo)
    stage.narrator.event(APP, "Fault", f"an autoscaler keeps setting the replicas to {_RIVAL_WANTS}")
    with Rival(stage.plane.client, APP, _RIVAL_WANTS):
        a_fight_is_paused(stage, before)
        a_corrected_commit_frees_it(stage, stage.argo, repository, before)


def _deploy(stage: Stage, argo: Argo) -> Repository:
    repository = argo.new_repository()
    repository.commit({f"{APP}.yaml": deployment(APP, _IN_GIT)}, f"Deploy {APP}")
    managed = {"autoheal.dev/self-heal": "managed"}
    argo.create_app(application(APP, repository.url, self_heal=False, annotations=managed))
    argo.wait_synced(APP)
    stage.narrator.event(APP, "Deployed", f"by a real Argo CD, as a Managed app. Git says {_IN_GIT} replicas")
    return repository


def a_fight_is_paused(stage: Stage, before: Spent) -> None:
    status = _reach(stage, "Paused")
    expect("the number of heals", status["heals"], _HEALS)
    expect("the list of drifting resources", status["resources"], [f"Deployment/{APP}"])
    expect("the apps' spending", _show_budget(stage).apps, before.apps + _HEALS)
    confirm(stage, f"{APP} was healed {_HEALS} times and paused. Argo CD alone would never have stopped.")


def a_corrected_commit_frees_it(stage: Stage, argo: Argo, repository: Repository, before: Spent) -> None:
    stage.narrator.heading("A corrected commit ends the pause")
    stage.narrator.event(APP, "Fixed", f"a commit sets the replicas to {_RIVAL_WANTS}")
    repository.commit({f"{APP}.yaml": deployment(APP, _RIVAL_WANTS)}, "Agree with the autoscaler")
    argo.refresh(APP)
    _reach(stage, "Recovered")
    live = stage.plane.client.get(DEPLOYMENTS.path(APP, "default"))
    expect("the number of replicas", live["spec"]["replicas"], _RIVAL_WANTS)
    expect("the app's sync status", argo.app(APP)["status"]["sync"]["status"], "Synced")
    expect("the apps' spending", _show_budget(stage).apps, before.apps + _HEALS)
    confirm(stage, f"{APP} is Synced, and self-heal is on again. The commit cost nothing.")


def _reach(stage: Stage, phase: str) -> Json:
    def reached() -> Json | None:
        statuses = (each["status"] for each in stage.narrator.records("AppIncident"))
        return next((status for status in statuses if status["phase"] == phase), None)

    return stage.wait_for(reached, f"{APP} to be {phase}", timeout=120)


def _show_budget(stage: Stage) -> Spent:
    account = BudgetStore.read(stage.plane.client).current().status
    spent = account.spent
    message = f"{spent.nodes} points on nodes and {spent.apps} on apps, of {account.limit} for each hour"
    stage.narrator.event("budget", "Spent", message, source="autoheal")
    return spent
