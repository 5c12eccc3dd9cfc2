"""A replay wakes a held incident when the cause ends, in the cases that a file of faults cannot describe."""

from datetime import UTC, datetime, timedelta

from autoheal.config.model import Config
from autoheal.nodes.observe.node import LONG_AGO
from autoheal.operations.replay.past import Change, Condition, Label, Past, Span, node_changes
from autoheal.operations.replay.report import replay

START, MINUTE = datetime(2030, 1, 1, tzinfo=UTC), timedelta(minutes=1)
CONTROL_PLANE, GPU = Label("node-role.kubernetes.io/control-plane", ""), Label("agentpool", "gpu")


def node(name, label, down=None, deleted=None):
    """Times are in minutes after START."""
    spans = [Span(Condition("Ready", "True"), START), Span(label, START)]
    spans += [Span(Condition("Ready", "Unknown"), *(START + it * MINUTE for it in down))] if down else []
    yield from node_changes(name, name, LONG_AGO, spans)
    if deleted:
        yield Change(START + deleted * MINUTE, name)


def reboots(config, *nodes):
    others = (node(f"web-{it}", Label("agentpool", "web")) for it in range(20))
    changes = sorted((it for each in (*nodes, *others) for it in each), key=lambda each: each.at)
    until = START + 300 * MINUTE
    past = Past(changes=changes, since=START, until=until, steps_until=until)
    return {
        each.node: ((it.at - START) / MINUTE, *each.held)
        for each in replay(Config.model_validate({"nodes": config}), past).incidents
        for it in each.actions
        if it.action == "Reboot"
    }


def test_a_control_plane_node_is_rebooted_once_its_peer_is_back():
    found = reboots(
        {"controlPlane": "Reboot"},
        node("first", CONTROL_PLANE, down=(10, 27)),
        node("second", CONTROL_PLANE, down=(11,)),
        *(node(f"healthy-{it}", CONTROL_PLANE) for it in range(3)),
    )
    assert found == {"second": (27, "ControlPlane")}  # while both are down, neither is reset


def test_deleted_nodes_count_toward_an_outage_for_the_window_of_the_budget():
    found = reboots(
        {"outage": {"probeAfter": "never"}},
        *(node(f"gone-{it}", GPU, down=(10,), deleted=12) for it in range(2)),
        node("left", GPU, down=(11,)),
        node("healthy", GPU),
    )
    assert found == {"left": (12 + 60 + 5, "Outage")}
