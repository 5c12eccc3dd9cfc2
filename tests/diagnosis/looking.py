"""What the commands would say about a simulation."""

import json

from autoheal.cli.screen import lay_out
from autoheal.config.published import published_policy
from autoheal.diagnosis.leader import Leader
from autoheal.diagnosis.node import Surroundings, explain_node
from autoheal.diagnosis.snapshot import Snapshot
from autoheal.diagnosis.status import status_of
from autoheal.diagnosis.text.explain import explanation_text
from autoheal.diagnosis.text.status import status_text
from autoheal.nodes.observe.node import parse_node
from autoheal.records.leader import LeaderStatus


def snapshot(sim, **said):
    config = sim.config
    status = {
        "version": "1",
        "enabled": config.enabled,
        "dryRun": config.dry_run,
        "nodesEnabled": config.nodes.enabled,
        "providers": [each.label for each in config.providers],
        "policy": published_policy(config),
    }
    leader = Leader(
        "me" if sim.replicas else "", "autoheal", LeaderStatus.model_validate_json(json.dumps(status | said))
    )
    return Snapshot(
        now=sim.now, node_incidents=tuple(sim.incidents()), known_budget=sim.budget, leader=leader
    )


def all_nodes(sim, seen):
    return [parse_node(raw, seen.node_config) for raw in sim.store.objects["nodes"].values()]


def explained(sim, name, **said):
    seen = snapshot(sim, **said)
    found = explain_node(seen, name, Surroundings(raw=sim.node(name), nodes=all_nodes(sim, seen)))
    print(text_of(found))
    return found


def text_of(explanation):
    return "\n".join(lay_out(explanation_text(explanation)))


def status_line(sim, start):
    (line,) = [it for it in lay_out(status_text(status_of(snapshot(sim)))) if it.strip().startswith(start)]
    return line
