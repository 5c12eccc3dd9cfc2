"""One app's record never stops another app, and the apps' share follows the config."""

from copy import deepcopy

import pytest

from autoheal.apps import heal_count
from autoheal.budget import pauses
from autoheal.kube.errors import ApiError
from autoheal.reconcile.workers import MAX_WORKERS
from autoheal.records.budget import TargetPause
from tests.simulation.clock import HOUR, MINUTE, SECOND
from tests.simulation.with_apps import WithApps


def drift_fifteen_apps(sim):
    for number in range(15):
        sim.argo.add(f"a{number}", "Managed")
    sim.run(MINUTE)
    for number in range(15):
        sim.argo.drift(f"a{number}")
    sim.run(MINUTE)
    return sum(sim.heals(f"a{number}") for number in range(15))


@pytest.mark.parametrize(("before", "after", "heals"), [(100, 8, 4), (8, 100, 15), (8, "auto", 15)])
def test_a_changed_limit_reaches_the_apps_while_the_ledger_is_empty(before, after, heals):
    sim = WithApps({"budget": {"limit": before}})
    sim.run(MINUTE)
    sim.restart({"budget": {"limit": after}})
    sim.run(MINUTE)
    assert (sim.budget.status.limit, drift_fifteen_apps(sim)) == (30 if after == "auto" else after, heals)


def test_the_apps_share_shrinks_with_the_cluster():
    sim = WithApps({"budget": {"appShare": "20%"}}, nodes=200)
    sim.run(MINUTE)
    for host in list(sim.cloud.hosts.values())[12:]:
        sim.cloud.delete_node(host)
    assert drift_fifteen_apps(sim) == 6


def edit_status(sim, app, **changes):
    raw = deepcopy(sim.store.objects["appincidents"][sim.app_incident(app).name])
    raw["status"] |= changes
    sim.store.put("appincidents", raw)


def test_an_unreadable_incident_keeps_its_apps_pause_and_stops_no_other():
    sim = WithApps()
    sim.argo.add("web", "Observed")
    sim.argo.add("shop", "Managed")
    sim.run(MINUTE)
    sim.argo.fight("web")
    sim.run(5 * MINUTE)
    edit_status(sim, "web", phase="Teleporting")
    sim.argo.drift("shop")
    sim.run(HOUR)
    assert (sim.app_state("web"), sim.argo.self_heal("web")) == ("Held/UnreadableRecord", False)
    assert (sim.app_state("shop"), len(sim.app_incidents("web"))) == ("Recovered", 1)


def test_an_error_while_deciding_holds_only_that_app(mocker):
    def count(decision, observation):
        if observation.app.name == "shop":
            raise OverflowError
        return real_count(decision, observation)

    real_count = heal_count.count
    sim = WithApps()
    for name in ("shop", "web"):
        sim.argo.add(name, "Managed")
    sim.run(MINUTE)
    sim.argo.drift("shop")
    sim.run(MINUTE)
    mocker.patch.object(heal_count, "count", count)
    sim.argo.drift("web")
    sim.run(MINUTE)
    assert ("Held" in sim.app_events("shop"), sim.heals("web")) == (True, 1)


def test_apps_whose_patches_hang_stop_no_other():
    def admit(method, plural, name, body, params):
        if method == "PATCH" and name.startswith("hung"):
            sim.now += 15 * SECOND
            raise ApiError(500, "the webhook timed out")
        return handle(method, plural, name, body, params)

    sim = WithApps()
    names = ("hung-1", "hung-2", "web")
    for name in names:
        sim.argo.add(name, "Managed")
    sim.run(MINUTE)
    handle, sim.store.handle = sim.store.handle, admit
    for name in names:
        sim.argo.drift(name)
    sim.run(2 * MINUTE)
    assert sim.heals("web") == 1


def test_an_error_while_reading_sync_windows_holds_only_that_app(mocker):
    def sync_windows(self, app, now):
        if app.name == "shop":
            raise RecursionError
        return []

    mocker.patch("autoheal.apps.argocd.client.Argo.sync_windows", sync_windows)
    sim = WithApps()
    for name in ("shop", "web"):
        sim.argo.add(name, "Managed")
    sim.run(MINUTE)
    for name in ("shop", "web"):
        sim.argo.drift(name)
    sim.run(MINUTE)
    assert (sim.app_state("shop"), sim.heals("web")) == ("Held/InternalError", 1)


def hang_patches(sim, names):
    """Each patch of these apps keeps its worker for 30 seconds, and is then refused."""

    def admit(method, plural, name, body, params):
        if method == "PATCH" and name in names:
            raise ApiError(500, "the webhook timed out")
        return handle(method, plural, name, body, params)

    handle, sim.store.handle = sim.store.handle, admit
    slow = {sim.argo.raw(name)["metadata"]["uid"] for name in names}
    sim.app_patch_delay = lambda uid: 30 * SECOND if uid in slow else 0 * SECOND


@pytest.mark.parametrize("hung", [20, 100])
@pytest.mark.parametrize("patch", ["heal", "suspend", "unmark"])
def test_patches_that_keep_hanging_take_no_time_from_another_app(simulate, patch, hung):
    names = [f"hung-{number}" for number in range(hung)]
    sim = simulate(web="Managed", **dict.fromkeys(names, "Managed" if patch == "heal" else "Observed"))
    hang_patches(sim, names)
    for name in names:
        if patch == "heal":
            sim.argo.drift(name)
        elif patch == "suspend":
            pause = TargetPause(target=f"app/argocd/{name}")
            sim.edit_budget(lambda budget, pause=pause: pauses.pause(budget, pause, sim.now))
        else:
            sim.argo.edit(name, {"metadata": {"annotations": {"autoheal.dev/paused-by": "deleted"}}})
    sim.run(75 * SECOND if hung > MAX_WORKERS else 5 * SECOND)
    sim.argo.drift("web")
    sim.run(5 * SECOND)
    assert (sim.heals("web"), sim.budget.status.spent.apps) == (1, 1)


def test_a_patch_that_failed_once_gets_its_turn_among_many_that_keep_failing(simulate):
    names = [f"app-{number}" for number in range(100)]
    sim = simulate(**dict.fromkeys(names, "Managed"))
    hang_patches(sim, names)
    for name in names:
        sim.argo.drift(name)
    sim.run(2 * MINUTE)
    last = names.pop()
    sim.run(3 * MINUTE)
    assert sim.heals(last) == 1
