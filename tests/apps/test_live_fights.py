"""Drift and fights, in both modes, against the real Argo CD."""

from functools import partial

import yaml

from autoheal.kube.resources import EVENTS
from autoheal.sandbox.argo_objects import APPLICATION_SETS, CONFIG_MAPS, NAMESPACE
from autoheal.sandbox.workloads import deployment
from tests.apps.live import config, config_map, side_by_side
from tests.support.logs import log_records

MODES = ("Observed", "Managed")


def drift_is_healed_and_charged_once(app, mode):
    app.deploy(mode)
    assert app.charged == 0
    app.scale(5)
    app.wait(lambda: app.replicas == 3 and "AppHealed" in app.events, "a heal")
    app.wait(lambda: "operation" not in app.raw, "the slot")
    by_hand = {"initiatedBy": {"username": "admin"}, "sync": {"revision": app.revision}}
    app.edit({"operation": by_hand})  # which inherits the heal's fields in the status
    app.synced().commit({"web.yaml": deployment(app.name, 2)})
    app.synced()
    app.stays(lambda: app.charged == 1, "one charge")
    assert (app.replicas, app.incident.status.failures, app.self_heal) == (2, 0, mode == "Observed")


def a_fight_is_paused_until_a_commit_ends_it(app, mode):
    # On a busy machine, Argo CD's next heal is the first sign of the drift, and one more may be on its way.
    overshoot = 2 if mode == "Observed" else 0

    def heals_until_pause(number):
        app.wait(lambda: app.events.count("AppPaused") == number, f"pause {number}")
        status = app.wait_state("Paused/RetryLimit")
        app.comes_to_rest_drifted()
        assert app.state == "Paused/RetryLimit"
        assert status.resources == (f"Deployment/{app.name}",)
        assert f"Deployment/{app.name}" in status.message
        assert app.charged == 4
        heals = app.incident.status.heals
        assert app.events.count("AppHealed") == heals
        return heals

    app.deploy(mode)
    with app.rival():
        first = heals_until_pause(1)
        assert 4 <= first <= 4 + overshoot
        app.commit({"README": "unrelated"})
        assert 1 <= heals_until_pause(2) - first <= 1 + overshoot
        app.commit({"web.yaml": deployment(app.name, 5)})
        app.synced().wait_state("Healing/Probation")
        app.wait(lambda: app.self_heal == (mode == "Observed"), "selfHeal as Git has it")
        assert "autoheal.dev/paused-by" not in app.raw["metadata"].get("annotations", {})


def a_failing_sync_is_paused_until_a_person_resumes_it(app, mode, resume):
    app.remove_config_map()
    app.deploy(mode, policy={"retry": {"limit": 0}})
    path = CONFIG_MAPS.path(app.name, "default")
    app.client.patch(path, {"data": {"key": "drift"}, "immutable": True})
    status = app.wait_state("Paused/SyncFailed")
    assert status.resources == (f"ConfigMap/{app.name}",)
    assert any("immutable" in entry.message for entry in status.timeline)
    assert app.charged == (4 if mode == "Managed" else 1)
    app.remove_config_map()
    assert resume(app.target).stderr.startswith(f"Resumed {app.target}")
    app.synced()
    assert app.client.get(path)["data"] == {"key": "git"}
    assert app.self_heal == (mode == "Observed")


def generate(app, mode):
    manifest = app.manifest(mode)
    template = {"metadata": manifest["metadata"] | {"name": "{{name}}"}, "spec": manifest["spec"]}
    spec = {"generators": [{"list": {"elements": [{"name": app.name}]}}], "template": template}
    app.client.create(
        APPLICATION_SETS.path(namespace=NAMESPACE),
        {
            "apiVersion": APPLICATION_SETS.api_version,
            "kind": "ApplicationSet",
            "metadata": {"name": app.name},
            "spec": spec,
        },
    )
    return app.synced()


def an_application_set_lets_managed_work(app):
    with generate(app, "Managed").rival():
        app.wait_state("Paused/RetryLimit")
        app.stays(lambda: app.replicas == 5 and app.charged == 4, "no more heals")


def an_application_set_reverts_an_observed_pause_until_the_remedy_is_applied(app, resume):
    with generate(app, "Observed").rival():
        message = app.wait_state("Paused/PauseReverted").message
        app.stays(lambda: app.self_heal, "no second patch")
        assert app.events.count("SelfHealTaken") == 1
        remedy = yaml.safe_load(message.split("`")[1])
        app.client.patch(APPLICATION_SETS.path(app.name, NAMESPACE), {"spec": remedy})
        resume(app.target)
        app.wait_state("Paused/RetryLimit")
        app.wait(lambda: not app.self_heal, "the pause")
        app.stays(lambda: not app.self_heal, "the pause holds")
    resume(app.target)
    app.wait(lambda: app.self_heal and app.replicas == 3, "healing again")


def test_drift_is_healed_and_a_fight_ends_paused_in_both_modes(
    cluster, argo, new_app, start_controller, run_cli
):
    argo.start_application_set_controller()
    controller = start_controller(config())
    resume = partial(run_cli, "resume", "--kubeconfig", cluster.kubeconfig)
    scenarios = [
        partial(an_application_set_lets_managed_work, new_app("set-managed")),
        partial(
            an_application_set_reverts_an_observed_pause_until_the_remedy_is_applied,
            new_app("set-observed"),
            resume,
        ),
    ]
    for mode in MODES:
        name = mode.lower()
        failing = new_app(f"failing-{name}", {"map.yaml": config_map(f"failing-{name}", "git")})
        scenarios += [
            partial(drift_is_healed_and_charged_once, new_app(f"once-{name}"), mode),
            partial(a_fight_is_paused_until_a_commit_ends_it, new_app(f"fight-{name}"), mode),
            partial(a_failing_sync_is_paused_until_a_person_resumes_it, failing, mode, resume),
        ]

    side_by_side(*scenarios)

    paused = [
        line for line in controller.get("/metrics")[1].splitlines() if line.startswith("autoheal_app_paused")
    ]
    assert paused == ['autoheal_app_paused{app="set-managed",app_namespace="argocd",reason="RetryLimit"} 1.0']
    events = {
        (each["reason"], each["type"]) for each in cluster.client.items(EVENTS.path(namespace="default"))
    }
    assert {("AppPaused", "Warning"), ("PauseReverted", "Warning"), ("AppHealed", "Normal")} <= events
    assert not [each for each in log_records(controller) if each["level"] == "error"]
