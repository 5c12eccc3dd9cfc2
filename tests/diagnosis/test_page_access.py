"""Who can read the page, and which cluster its commands go to. In headless Chromium."""

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin

import pytest

from autoheal.kube.resources import NODES
from tests.diagnosis.staging import store, store_leader
from tests.diagnosis.story import node

pytestmark = pytest.mark.debian

ODD_NAME = "ana's $(prod) cluster; `kubectl x`"


def write_kubeconfig(file, servers, current, cluster):
    """Write a context for each server."""
    ca = {"certificate-authority": str(cluster.ca_file)}
    content = {
        "clusters": [{"name": name, "cluster": {"server": url, **ca}} for name, url in servers.items()],
        "users": [{"name": "admin", "user": {"token": cluster.token}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": "admin"}} for name in servers],
        "current-context": current,
    }
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("flags", "variable", "file"),
    [
        pytest.param([], None, ".kube/config", id="the default file"),
        pytest.param([], "my config", "my config", id="a relative KUBECONFIG"),
        pytest.param([], "missing:empty:my config", "my config", id="several files"),
        pytest.param(["--kubeconfig", "c", "--context", ODD_NAME, "-n", "default"], None, "c", id="flags"),
    ],
)
def test_a_copied_command_goes_to_the_cluster_of_the_page_from_any_terminal(
    cluster, fleet, start_controller, seen, serve_page, browser, dead_url, tmp_path, flags, variable, file
):
    fleet.add_many(2)
    start_controller({"nodes": {"requireApproval": ["Reboot"], "replaceAfter": "1h"}})
    fleet.report_not_ready("workers-1")
    seen.reaches("workers-1", "Held/AwaitingApproval")
    cluster.kubectl("cordon", "workers-1")
    servers = {ODD_NAME: cluster.url, "staging": dead_url}
    write_kubeconfig(tmp_path / file, servers, "staging" if flags else ODD_NAME, cluster)
    write_kubeconfig(tmp_path / "empty", {}, ODD_NAME, cluster)
    url = serve_page(*flags, env={"HOME": str(tmp_path), "KUBECONFIG": variable})
    browser.open(f"{url}#target=node/workers-1")
    browser.shows("#explanation .command", "uncordon")
    browser.save_picture("commands")
    assert browser.texts("h1") == [ODD_NAME]

    def copy(words):
        browser.click(f'.command[data-key*="{words}"] .copy')
        browser.shows("#toast", "copied")
        return browser.run("navigator.clipboard.readText()")

    approve, uncordon = copy("autoheal approve"), copy("uncordon")
    assert ("--namespace default" in approve, "--namespace" in uncordon) == ("-n" in flags, False)

    # The user switches the context. Their other terminal even has this name for another cluster.
    write_kubeconfig(tmp_path / file, servers, "staging", cluster)
    other = tmp_path / "other" / "config"
    write_kubeconfig(other, {ODD_NAME: dead_url}, ODD_NAME, cluster)
    path = os.pathsep.join([str(cluster.bin), str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "KUBECONFIG": str(other)}
    for command in (approve, uncordon):
        subprocess.run(command, shell=True, check=True, cwd=other.parent, env=env, timeout=60)

    assert [each.action for each in seen.reaches("workers-1", "Recovered").spec.approvals] == ["Reboot"]


def test_a_command_in_a_message_has_the_context_and_a_nodes_text_gets_no_button(
    cluster, story, open_page, browser
):
    store(cluster, story.refused("gpu-1", 52, "run `kubectl get nodes` first"))
    store_leader(cluster, story)
    raw = node("gpu-1", ready="False")
    raw["status"]["conditions"].append({"type": "kubectl delete nodes", "status": "# ends the hold"})
    cluster.client.create(NODES.path(), raw)
    open_page("#target=node/gpu-1")

    browser.shows("#explanation", "kubectl delete nodes")
    assert "kubectl delete nodes" not in browser.text(".command")
    flags = f"--kubeconfig {cluster.kubeconfig} --context sandbox"
    assert f"kubectl {flags} get nodes" in browser.texts("#explanation code")
    assert {flags in each for each in browser.texts(".command code")} == {True}


def test_the_secret_outlives_links_and_a_reload_and_reaches_no_other_port(
    cluster, story, open_page, browser, serve, wait_for
):
    store(cluster, story.refused("gpu-1", 52))
    url = open_page()
    browser.click(".incident")
    browser.shows("#explanation", "termination protection")
    browser.run("window.isOld = true")
    browser.send("Page.reload")
    wait_for(lambda: not browser.run("window.isOld"), "the reload")
    browser.shows("#explanation", "termination protection")
    assert all(each.startswith(url) for each in browser.each("a", "each.href"))

    neighbour = serve(lambda request: (200, {}))
    browser.run(f"location.href = {json.dumps(neighbour.url)}")
    wait_for(lambda: neighbour.received, "the visit")
    assert not {"cookie", "referer"} & neighbour.received[0].headers.keys()

    browser.send("Page.navigate", url=urljoin(url, "/"))
    browser.shows("body", "Open the whole address")
