"""From the out-of-service taint until it is gone again."""

import pytest

from autoheal.kube.errors import ApiError
from autoheal.plugin import MachineState
from autoheal.records.actions import Action
from autoheal.records.incident import Dismissal
from tests.nodes.helpers import FENCING, ask_for_repair, fencing, hold, raising, refuse
from tests.simulation.api import merged
from tests.simulation.clock import HOUR, MINUTE, SECOND
from tests.simulation.evacuator import OUT_OF_SERVICE
from tests.support.volumes import claim, mounting

RWO, RWX, ROX = "ReadWriteOnce", "ReadWriteMany", "ReadOnlyMany"
FOR_EVER = {"operator": "Exists"}
DELETED = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
STARTED, KEPT_OFF = ["fence n1", "reboot n1"], ["fence n1"]


def fenced(config=None, plural="pods", **spec):
    """n1 has had our taint for a minute, and has an object on it that does not leave."""
    sim = fencing(config)
    metadata = {"name": "data-0", "namespace": "default", "finalizers": ["example.com/slow"]}
    sim.store.put(plural, {"metadata": metadata, "spec": {"nodeName": "n1", **spec}})
    sim.hang("n1")
    sim.run(3 * MINUTE)
    return sim


def message_of(sim, event):
    (entry,) = (each for each in sim.incidents("n1")[0].status.timeline if each.event == event)
    return entry.message


@pytest.mark.parametrize(
    ("plural", "name"), [("pods", "pod default/data-0"), ("volumeattachments", "VolumeAttachment data-0")]
)
def test_the_machine_stays_off_until_what_is_left_has_gone(plural, name):
    sim = fenced({"nodes": {"replaceAfter": "never"}}, plural)
    sim.run(HOUR)
    ask_for_repair(sim, "n1", Action.REBOOT)
    sim.run(MINUTE)
    assert (sim.state("n1"), sim.actions()) == ("Held/Evacuating", ["fence n1"])
    assert name in sim.incident("n1").status.message
    sim.store.remove(plural, "data-0")
    sim.run(20 * SECOND)
    assert (sim.actions(), sim.taints("n1")) == (["fence n1", "reboot n1"], [])


@pytest.mark.parametrize(
    ("toleration", "taints"),
    [({"operator": "Exists"}, []), ({"operator": "Exists", "tolerationSeconds": 600}, [OUT_OF_SERVICE])],
)
def test_only_a_pod_that_tolerates_the_taint_for_ever_is_not_waited_for(toleration, taints):
    assert fenced(tolerations=[toleration]).taints("n1") == taints


@pytest.mark.parametrize(("seconds_first", "taints"), [(True, [OUT_OF_SERVICE]), (False, [])])
def test_the_first_toleration_that_matches_decides(seconds_first, taints):
    tolerations = [FOR_EVER | {"tolerationSeconds": 600}, FOR_EVER]
    assert fenced(tolerations=tolerations[:: 1 if seconds_first else -1]).taints("n1") == taints


def put_pod(sim, name, node, *, phase="Running", metadata=None, **spec):
    metadata = {"name": name, "namespace": "default", **(metadata or {})}
    spec = {"nodeName": node, "volumes": mounting("logs"), **spec}
    sim.store.put("pods", {"metadata": metadata, "spec": spec, "status": {"phase": phase}})


def with_an_agent(modes=(RWO,), volume_modes=None, replace_after="never"):
    """The pod `agent` on n1 tolerates every taint, and has the claim `logs`, whose volume stays attached."""
    sim = fencing({"nodes": {"replaceAfter": replace_after}})
    put_pod(sim, "agent", "n1", tolerations=[FOR_EVER])
    bound = {"phase": "Bound", "accessModes": list(volume_modes or modes)}
    logs = merged(claim("logs"), {"spec": {"accessModes": list(modes)}, "status": bound})
    sim.store.put("persistentvolumeclaims", logs)
    attach(sim, "logs")
    return sim


def attach(sim, name):
    spec = {"nodeName": "n1", "source": {"persistentVolumeName": f"pv-{name}"}}
    sim.store.put("volumeattachments", {"metadata": {"name": name, "finalizers": ["attacher"]}, "spec": spec})


def actions_after_a_hang(sim):
    sim.hang("n1")
    sim.run(HOUR)
    return sim.actions()


@pytest.mark.parametrize("replace_after", ["30m", "never"])
@pytest.mark.parametrize("mode", [RWO, RWX, ROX, "ReadWriteOncePod"])
def test_the_volume_of_a_pod_that_stays_is_not_waited_for(mode, replace_after):
    sim = with_an_agent([mode], replace_after=replace_after)
    assert (actions_after_a_hang(sim), sim.state("n1")) == (STARTED, "Recovered")


def test_beside_a_volume_that_stays_another_is_still_waited_for():
    sim = with_an_agent()
    attach(sim, "db")
    assert actions_after_a_hang(sim) == KEPT_OFF
    assert "Still there: VolumeAttachment db." in sim.incident("n1").status.message
    sim.store.remove("volumeattachments", "db")
    sim.run(20 * SECOND)
    assert sim.actions() == STARTED


@pytest.mark.parametrize(
    ("plural", "name", "change", "left"),
    [
        ("pods", "agent", {"metadata": DELETED}, "pod default/agent"),
        ("pods", "agent", {"status": {"phase": "Succeeded"}}, "VolumeAttachment logs"),
        ("pods", "agent", {"metadata": DELETED, "status": {"phase": "Failed"}}, "VolumeAttachment logs"),
        ("volumeattachments", "logs", {"metadata": DELETED}, "VolumeAttachment logs"),
        ("persistentvolumeclaims", "logs", {"status": {"phase": "Pending"}}, "VolumeAttachment logs"),
    ],
    ids=["terminating", "finished", "kept by a finalizer", "detaching", "not bound"],
)
def test_a_toleration_does_not_excuse_what_kubernetes_removes_all_the_same(plural, name, change, left):
    sim = with_an_agent()
    sim.store.patch(plural, name, change)
    assert actions_after_a_hang(sim) == KEPT_OFF
    assert f"Still there: {left}." in sim.incident("n1").status.message


@pytest.mark.parametrize(
    ("mode", "other", "actions"),
    [
        (RWO, {"node": "n2"}, KEPT_OFF),
        (RWO, {"node": "", "phase": "Pending"}, KEPT_OFF),
        (RWO, {"node": "n1", "phase": "Failed", "metadata": DELETED | {"finalizers": ["slow"]}}, KEPT_OFF),
        (RWO, {"node": "n1", "tolerations": [FOR_EVER]}, STARTED),
        (RWO, {"node": "n2", "phase": "Succeeded"}, STARTED),
        (RWO, {"node": "n2", "metadata": {"ownerReferences": [{"kind": "DaemonSet", "name": "a"}]}}, STARTED),
        (RWX, {"node": "n2"}, STARTED),
        (ROX, {"node": "n2"}, STARTED),
    ],
    ids=["moved", "unscheduled", "no successor yet", "stays too", "finished", "daemon", "writers", "readers"],
)
def test_a_volume_that_stays_keeps_the_machine_off_if_a_moved_pod_must_be_its_only_writer(
    mode, other, actions
):
    sim = with_an_agent([mode])
    put_pod(sim, "other", **other)
    assert actions_after_a_hang(sim) == actions
    message = sim.incidents("n1")[0].status.message
    assert ("pod default/agent" in message and "pod default/other" in message) == (actions == KEPT_OFF)


def test_a_claim_for_one_writer_is_waited_for_if_kubernetes_would_attach_its_volume_twice():
    sim = with_an_agent([RWO], volume_modes=[RWO, RWX])
    assert actions_after_a_hang(sim) == KEPT_OFF
    assert "would attach it to a second node" in sim.incident("n1").status.message


def test_a_volume_is_waited_for_if_the_claim_of_the_pod_that_stays_cannot_be_read():
    def refuse_claims(method, plural, sent):
        if plural == "persistentvolumeclaims":
            raise ApiError(403, "forbidden")

    sim = with_an_agent()
    sim.around_request = refuse_claims
    assert (actions_after_a_hang(sim), "forbidden" in sim.incident("n1").status.message) == (KEPT_OFF, True)


@pytest.mark.parametrize(("disk", "actions"), [("logs", STARTED), ("old-logs", KEPT_OFF), ("s", KEPT_OFF)])
def test_an_inline_disk_is_matched_by_its_whole_name(disk, actions):
    sim = with_an_agent()
    sim.store.patch("pods", "agent", {"spec": {"volumes": [{"gcePersistentDisk": {"pdName": disk}}]}})
    inline = {"accessModes": [RWO], "csi": {"volumeHandle": "projects/p/zones/z/disks/logs"}}
    source = {"persistentVolumeName": None, "inlineVolumeSpec": inline}
    sim.store.patch("volumeattachments", "logs", {"spec": {"source": source}})
    assert actions_after_a_hang(sim) == actions


def test_pods_that_cannot_be_listed_have_not_left():
    def refuse_lists(method, plural, sent):
        if plural == "volumeattachments":
            raise ApiError(403, "forbidden")

    sim = fencing()
    sim.around_request = refuse_lists
    sim.hang("n1")
    sim.run(20 * MINUTE)
    assert (sim.state("n1"), "forbidden" in sim.incident("n1").status.message) == ("Held/Evacuating", True)


def test_a_replacement_does_not_wait():
    sim = fenced()
    sim.run(HOUR)
    assert (sim.actions(), sim.state("n1")) == (["fence n1", "replace n1"], "Replaced")


@pytest.mark.parametrize("bmc_answers", [True, False])
def test_the_taint_goes_at_once_when_a_person_starts_the_machine(bmc_answers):
    sim = fenced()
    sim.cloud.switch_on("n1")
    if not bmc_answers:
        sim.cloud.before_describe = raising(*[TimeoutError()] * 99)
        sim.cloud.host("n1").boots += 1
        sim.cloud.set_fault("n1", "False")
    sim.run(4 * SECOND)
    assert (sim.taints("n1"), "no longer off" in message_of(sim, "FenceLifted")) == ([], True)


def test_a_machine_that_is_busy_for_a_moment_loses_the_taint_and_is_still_ours_to_start():
    sim = fenced({"nodes": {"stoppedMachines": "Hold"}})
    sim.cloud.host("n1").described = {"state": MachineState.BUSY}
    sim.run(4 * SECOND)
    assert sim.taints("n1") == []
    sim.cloud.host("n1").described = {}
    sim.run(HOUR)
    assert sim.actions() == ["fence n1", "reboot n1"]


def test_an_incident_that_cannot_be_read_keeps_the_taint_only_until_the_kubelet_answers():
    sim = fenced()
    sim.store.patch("nodeincidents", sim.incident("n1").name, {"status": {"phase": "Unheard of"}})
    sim.run(MINUTE)
    assert sim.taints("n1") == [OUT_OF_SERVICE]
    sim.cloud.switch_on("n1")
    sim.cloud.set_fault("n1", "False")
    sim.run(SECOND)
    assert sim.taints("n1") == []


@pytest.mark.parametrize(
    ("trouble", "said"),
    [
        (lambda sim: sim.store.remove("nodes", "n1"), "has not started it again"),
        (lambda sim: sim.cloud.host("n1").described.update(can_reboot=False), "has not started it again"),
        (lambda sim: vars(sim.cloud).update(before_call=raising(TimeoutError())), "may still be off"),
    ],
    ids=["Node deleted", "no reboot", "lost start"],
)
def test_a_machine_that_nothing_will_start_is_named_once(trouble, said):
    sim = fencing({"nodes": {"replaceAfter": "never"}})
    sim.hang("n1")
    sim.run(5 * MINUTE)
    trouble(sim)
    sim.run(2 * HOUR)
    assert said in message_of(sim, "MachineLeftOff")


def test_a_machine_whose_start_was_accepted_is_not_called_off():
    sim = fencing({"nodes": {"replaceAfter": "never"}})
    sim.kill("n1")
    sim.run(2 * HOUR)
    assert (sim.state("n1"), "MachineLeftOff" in sim.events("n1")) == ("Held/CannotReplace", False)


def test_a_machine_that_is_fenced_after_a_failed_replacement_is_named_too():
    sim = fencing({"nodes": {"fenceAfter": "14m"}})
    sim.cloud.destroy_delay = 5 * HOUR
    sim.kill("n1")
    sim.run(MINUTE)
    ask_for_repair(sim, "n1", Action.REPLACE)
    sim.run(HOUR)
    ask_for_repair(sim, "n1", Action.FENCE)
    sim.run(MINUTE)
    sim.edit_incident("n1", dismissal=Dismissal(at=sim.now))
    sim.run(SECOND)
    assert "machine m1" in message_of(sim, "MachineLeftOff")


def test_a_bmc_that_stops_answering_does_not_end_the_fence():
    sim = fenced()
    sim.cloud.before_describe = raising(*[TimeoutError()] * 99)
    sim.run(2 * MINUTE)
    assert sim.taints("n1") == [OUT_OF_SERVICE]


@pytest.mark.parametrize(
    "change",
    [{"enabled": False}, {"dryRun": True}, {"nodes": {"enabled": False}}, {"nodes": {"selector": "other"}}],
)
def test_switching_off_removes_the_taint_starts_nothing_and_names_the_machine(change):
    sim = fenced()
    sim.restart(merged(FENCING, change))
    sim.run(SECOND)
    assert (sim.taints("n1"), sim.annotations("n1")) == ([], {})
    sim.run(HOUR)
    assert sim.actions() == ["fence n1"]
    assert "powered off machine m1, and has not started it" in message_of(sim, "MachineLeftOff")


def test_with_only_fencing_switched_off_the_taint_goes_and_the_reboot_starts_the_machine():
    sim = fenced()
    sim.restart({})
    sim.run(SECOND)
    assert sim.taints("n1") == []
    sim.run(HOUR)
    assert (sim.actions(), sim.state("n1")) == (["fence n1", "reboot n1"], "Recovered")


def test_a_dismissal_removes_the_taint_and_names_the_machine():
    sim = fenced()
    sim.edit_incident("n1", dismissal=Dismissal(at=sim.now))
    sim.run(SECOND)
    assert (sim.taints("n1"), sim.incidents("n1")[0].status.phase) == ([], "Dismissed")
    assert "machine m1" in message_of(sim, "MachineLeftOff")


def test_deleting_the_incident_removes_the_taint():
    sim = fenced()
    sim.edit_node("n1", **hold("true"))  # or the next incident would fence it again
    sim.store.remove("nodeincidents", sim.incident("n1").name)
    sim.run(SECOND)
    assert sim.taints("n1") == []


def test_a_taint_that_a_person_removes_is_not_set_again_and_the_machine_is_started():
    sim = fenced()
    sim.untaint("n1", OUT_OF_SERVICE["key"])
    sim.run(13 * MINUTE)
    assert (sim.taints("n1"), sim.actions()) == ([], ["fence n1", "reboot n1"])
    assert "autoheal.dev/fenced" not in sim.annotations("n1")


def test_the_machine_is_not_started_while_the_taint_cannot_be_removed():
    sim = fenced({"nodes": {"replaceAfter": "never"}})
    refuse(sim, 403, "nodes")
    sim.store.remove("pods", "data-0")
    sim.run(HOUR)
    assert (sim.state("n1"), sim.actions()) == ("Held/NodeUpdateFailed", ["fence n1"])


def test_another_writers_change_just_before_each_patch_is_kept():
    first = {"key": "a", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"}
    second = {"key": "b", "value": "c", "effect": "NoSchedule"}
    sim, changes = fencing(), {}

    def race(method, plural, sent):
        if (method, plural, sent) == ("PATCH", "nodes", False) and sim.incident("n1").status.progress(
            "Fence"
        ).started_at:
            changes.pop(OUT_OF_SERVICE in sim.taints("n1"), lambda: None)()

    changes |= {False: lambda: sim.taint("n1", second), True: lambda: sim.untaint("n1", "b")}
    sim.taint("n1", first)
    sim.cloud.add_pod("data-0", "n1")
    sim.around_request = race
    sim.hang("n1")
    sim.run(2 * MINUTE + 10 * SECOND)
    assert sim.taints("n1") == [first, second, OUT_OF_SERVICE]
    sim.run(MINUTE)
    assert (sim.taints("n1"), changes) == ([first], {})
