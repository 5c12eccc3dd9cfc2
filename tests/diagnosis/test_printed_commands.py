"""Each command that is printed goes to the cluster that the user chose."""

import re
import shlex

import pytest
import typer

from autoheal.cli.main import app
from autoheal.cli.screen import lay_out
from autoheal.diagnosis.text.commands import flagged, flagged_message
from autoheal.diagnosis.text.sections import Section
from autoheal.kube.resources import NODES
from autoheal.records.budget import HealBudget
from tests.diagnosis.staging import store, store_leader
from tests.diagnosis.story import node

FLAGS = ("--context", "a b", "--namespace", "healing")


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("`autoheal resume`", "`autoheal resume --context 'a b' --namespace healing`"),
        ("`autoheal trace pod/a -n web`", "`autoheal trace pod/a -n web --context 'a b'`"),
        ("`kubectl exec p -- autoheal check`", "`kubectl --context 'a b' exec p -- autoheal check`"),
        ("`autoheal crds | kubectl apply -f -`", "`autoheal crds | kubectl --context 'a b' apply -f -`"),
        ("`kubectl patch -p '{\"a\": 1}'`", "`kubectl --context 'a b' patch -p '{\"a\": 1}'`"),
        ("autoheal asks `up == 0`", "autoheal asks `up == 0`"),
    ],
)
def test_a_command_in_a_message_gets_the_flags_where_it_takes_them(message, expected):
    assert flagged_message(message, FLAGS) == expected
    assert flagged_message(message, ()) == message


def test_no_command_gets_a_flag_that_it_lacks_or_misses_its_context():
    commands = typer.main.get_command(app).commands
    commands["breaker reset"] = commands.pop("breaker").commands["reset"]
    for name, command in commands.items():
        known = {flag for each in command.params for flag in each.opts}
        added = {word for word in shlex.split(flagged(f"autoheal {name}", FLAGS)) if word.startswith("--")}
        assert added <= known, name
        assert ("--context" in added) == ("--context" in known), name


def test_a_narrow_terminal_does_not_part_a_command_from_its_flags():
    command = "`autoheal approve node/workers-1 --action reboot --context production`"
    lines = lay_out([Section("", [(f"The reboot of this node needs approval. {command} approves it.",)])], 50)
    assert lines == ["The reboot of this node needs approval.", command, "approves it."]


@pytest.mark.parametrize(
    "arguments",
    [["status"], ["explain", "node/edge-1"], ["plan"], ["approve", "node/none"]],
    ids=" ".join,
)
def test_every_printed_command_repeats_the_flags(cluster, story, run_cli, arguments):
    budget = story.budget().to_json()
    budget["status"]["breaker"]["state"] = "Latched"
    store(cluster, HealBudget.read(budget))
    store_leader(cluster, story, policy={})
    cluster.client.create(NODES.path(), node("edge-1", unschedulable=True))
    flags = f"--kubeconfig {cluster.kubeconfig} --context sandbox"

    done = run_cli(*arguments, *flags.split(), "-n", "default")

    printed = re.findall(r"(?:`|^  )((?:autoheal|kubectl) [^`#\n]+)", done.stdout + done.stderr, re.MULTILINE)
    assert printed, done
    for command in map(str.strip, printed):
        assert command.startswith(f"kubectl {flags} ") or command.endswith(f"{flags} --namespace default")
