"""The scripts of the shipped templates, with stand-ins for what would touch a machine."""

import os
import re
import subprocess

import pytest

from tests.support.job_templates import SHIPPED, pod_spec, shipped

ODD_TEXT = "a  * $(touch ran) `touch ran`; touch ran ' \" %s \\n"


@pytest.fixture
def run(tmp_path):
    """Each stand-in prints its arguments, one a line."""

    def run_template(name, stand_ins=None, **variables):
        recording = dict.fromkeys(("ssh", "nsenter", "dmesg", "nc", "sleep"), 'printf "%s\\n" "$@"')
        for program, script in (recording | (stand_ins or {})).items():
            (tmp_path / program).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / program).chmod(0o700)
        (container,) = pod_spec(shipped(name))["containers"]
        env = {each["name"]: each["value"] for each in container.get("env", ())}
        env |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "MEGABYTES": "1", **variables}
        command = [each.replace("/dev/termination-log", "last-words") for each in container["command"]]
        return subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=60)

    return run_template


@pytest.mark.parametrize("name", SHIPPED)
def test_text_from_the_cluster_stays_text(run, name, tmp_path):
    names = ("NODE", "NODE_IP", "PROVIDER_ID", "FAULT", "INCIDENT")
    done = run(name, **{f"AUTOHEAL_{each}": ODD_TEXT for each in names})
    (container,) = pod_spec(shipped(name))["containers"]
    command = " ".join(container["command"])
    assert (done.returncode, (tmp_path / "ran").exists()) == (0, False), done.stderr
    assert done.stdout.count(ODD_TEXT) == command.count("AUTOHEAL_")
    assert not re.search(r"\$\(\w+\)|\$\$", command)  # Kubernetes would rewrite these
    assert "/" not in container["image"]


@pytest.mark.parametrize("name", [each for each in SHIPPED if each.endswith("-ssh")])
def test_ssh_gets_the_address_as_no_option_and_does_not_run_without_one(run, name):
    assert "\n--\n192.0.2.1\nsudo " in run(name, AUTOHEAL_NODE_IP="192.0.2.1").stdout
    done = run(name, AUTOHEAL_NODE_IP="")
    assert (done.returncode != 0, done.stdout, "no InternalIP" in done.stderr) == (True, "", True)


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        ({"nc": "exit 1"}, "network cannot reach"),
        ({"sync": "exit 1"}, "cannot be written"),
        ({"dd": "echo other"}, "does not return what was written"),
    ],
)
def test_burn_in_fails_and_says_why(run, broken, words):
    done = run("burn-in", broken)
    assert (done.returncode, words in done.stdout) == (1, True)
