"""What must be proved before a machine is destroyed, on a real control plane and with the least rights."""

import json
import re
import shlex
from datetime import UTC, datetime, timedelta

import pytest

from autoheal.config.model import Config
from autoheal.kube.lease import micro_time
from autoheal.kube.resources import CLAIMS, CRDS, DEPLOYMENTS, LEASES, LONGHORN_REPLICAS, VOLUMES, Resource
from autoheal.nodes.effects.leases import MEDIK8S_NAMESPACE, medik8s_hold
from autoheal.operations.rbac import needed_permissions
from autoheal.records.base import parse_time
from autoheal.sandbox.controller_process import sandbox_config
from autoheal.sandbox.workloads import STATEFUL_SETS, deployment, preferring, ready_pods, stateful_set
from tests.providers.custom_resources import create, install
from tests.support.cluster import add_silent_node, kubeconfig_with
from tests.support.volumes import HOSTNAME, SIZE, on_hosts, volume

NODE = "workers-1"
REPLACE_AT_ONCE = {"rebootAfter": "never", "replaceAfter": "2s"}


@pytest.fixture
def start(cluster, fleet, start_controller):
    def with_least_rights(**nodes):
        rights = needed_permissions(Config.model_validate(sandbox_config(fleet.url, nodes=nodes)), "default")
        return start_controller({"nodes": nodes}, kubeconfig=kubeconfig_with(cluster, rights))

    return with_least_rights


def test_a_renamed_host_is_left_alone_and_check_names_both_nodes(cluster, fleet, start, seen, autoheal):
    fleet.add_many(2)
    add_silent_node(cluster, "old-name", fleet[NODE].provider_id)
    controller = start()
    assert (
        f"Node {NODE} also has the providerID"
        in seen.reaches("old-name", "Held/SharedMachine").status.message
    )
    asked = autoheal("repair", f"node/{NODE}", "--action", "reboot", "--yes")
    assert (asked.returncode, "old-name" in asked.stderr, fleet.actions()) == (1, True, [])
    checked = autoheal("check", "--config", controller.config_file, "-o", "json")
    (problem,) = (it["message"] for it in json.loads(checked.stdout)["findings"] if it["result"] == "problem")
    assert (checked.returncode, problem.startswith(f"old-name, {NODE}: one machine")) == (1, True)


def test_a_database_on_a_local_disk_waits_for_a_person_and_the_printed_commands_free_it(
    cluster, fleet, start, seen, autoheal, wait_for
):
    def add_disk(name, node):
        disk = volume(name, on_hosts(node), policy="Retain")
        del disk["spec"]["claimRef"]
        client.create(VOLUMES.path(), disk)

    client = cluster.client
    fleet.add_many(2)
    fleet.wait_schedulable()
    add_disk("first", NODE)
    database = stateful_set("pg")
    wanted = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": SIZE}}
    database["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": wanted}]
    client.create(STATEFUL_SETS.path(namespace="default"), database)
    wait_for(lambda: ready_pods(client, "pg") == {"pg-0": NODE}, "the pod", timeout=180)
    controller = start(**REPLACE_AT_ONCE)

    fleet.silence(NODE)
    assert "the claim default/data-pg-0" in seen.reaches(NODE, "Held/AwaitingApproval").status.message
    for flags in ((), ("--config", controller.config_file)):
        (planned,) = json.loads(autoheal("plan", *flags, "-o", "json").stdout)["nodes"]
        assert planned["reason"] == "AwaitingApproval"
    assert fleet.actions() == []
    assert "default/data-pg-0" in autoheal("approve", f"node/{NODE}").stderr
    assert "default/data-pg-0" in seen.reaches(NODE, "Replaced").status.message
    assert client.get(CLAIMS.path("data-pg-0", "default"))["spec"]["volumeName"] == "pv-first"

    add_disk("second", "workers-2")
    commands = re.findall(r"`kubectl ([^`]+)`", autoheal("explain", f"node/{NODE}").stdout)
    assert len(commands) == 2
    for command in commands:
        cluster.kubectl(*shlex.split(command))
    wait_for(lambda: ready_pods(client, "pg") == {"pg-0": "workers-2"}, "the pod to start anew", timeout=180)


def test_what_longhorn_and_rook_keep_on_a_node_is_named(cluster, fleet, start, seen, request):
    install(cluster, LONGHORN_REPLICAS, "Replica", "Namespaced")
    request.addfinalizer(lambda: cluster.client.delete(CRDS.path("replicas.longhorn.io")))
    replica = {"nodeID": NODE, "volumeName": "photos", "healthyAt": "2026-01-01T00:00:00Z", "failedAt": ""}
    create(cluster, LONGHORN_REPLICAS, "Replica", "default", spec=replica)
    osd = deployment("osd-3", 0, nodeSelector={HOSTNAME: NODE})
    osd["metadata"]["labels"] = {"app": "rook-ceph-osd", "ceph_daemon_id": "3"}
    cluster.client.create(DEPLOYMENTS.path(namespace="default"), osd)
    fleet.add_many(2)
    start(**REPLACE_AT_ONCE)
    fleet.report_not_ready(NODE)
    message = seen.reaches(NODE, "Held/AwaitingApproval").status.message
    assert "the Longhorn volume photos, the Ceph OSD 3 in default" in message


def test_without_a_successor_a_pending_pod_makes_the_replacement_a_failure(
    cluster, fleet, start, seen, wait_for
):
    fleet.add(labels={"size": "large"})
    fleet.add(pool="small")
    fleet.wait_schedulable()
    fleet.pools["workers"].joins, fleet[NODE].describe = False, {"refills": False}
    web = deployment("web", 1, nodeSelector={"size": "large"})
    cluster.client.create(DEPLOYMENTS.path(namespace="default"), web)
    wait_for(lambda: ready_pods(cluster.client, "web"), "the pod")
    start(**REPLACE_AT_ONCE, replaceTimeout="15s")
    joined = parse_time(seen.node(NODE)["metadata"]["creationTimestamp"])
    wait_for(lambda: datetime.now(UTC) > joined + timedelta(seconds=4), "the node to be no longer new")
    fleet.report_not_ready(NODE)
    message = seen.reaches(NODE, "Failed/ReplaceTimeout").status.message
    assert re.search(r"cannot be scheduled: default/web-\S+ The scheduler says: 0/\d nodes", message)
    cluster.kubectl("label", "node", "small-1", "size=large")
    assert seen.reaches(NODE, "Replaced").status.successor is None


def test_a_driver_that_finds_no_machine_at_all_moves_no_pod(cluster, fleet, start, seen, wait_for):
    for machine in fleet.add_many(2):
        machine.describe = {"state": "Gone", "canReboot": False, "canReplace": False}
    fleet.wait_schedulable()
    fleet.on_call = lambda call: 404 if call.path == "/poweroff" else None
    database = stateful_set("db", affinity=preferring(NODE))
    cluster.client.create(STATEFUL_SETS.path(namespace="default"), database)
    wait_for(lambda: ready_pods(cluster.client, "db") == {"db-0": NODE}, "the pod")
    start(fenceAfter="1s")
    fleet.silence(NODE)
    status = seen.reaches(NODE, "Held/CannotReplace").status
    assert ("wrong account" in status.message, "NodeFenced" in [it.event for it in status.timeline]) == (
        True,
        False,
    )


def test_a_pool_stops_at_its_daily_limit_until_it_is_resumed(fleet, start, seen, autoheal):
    fleet.add_many(3)
    start(**REPLACE_AT_ONCE, maxReplacementsPerDay=1)
    fleet.report_not_ready(NODE)
    seen.reaches(NODE, "Replaced")
    fleet.report_not_ready("workers-2")
    seen.reaches("workers-2", "Held/PoolStopped")
    assert "maxReplacementsPerDay allows 1: node/workers-1" in " ".join(
        autoheal("explain", "pool/workers").stdout.split()
    )
    assert "Resumed pool/workers" in autoheal("resume", "pool/workers").stderr
    seen.reaches("workers-2", "Replaced")


def test_the_printed_command_ends_a_maintenance_and_the_lease_of_medik8s_holds(
    cluster, fleet, start, seen, autoheal
):
    fleet.add_many(2)
    cluster.ensure(Resource("v1", "namespaces").path(), {"metadata": {"name": MEDIK8S_NAMESPACE}})
    spec = {"holderIdentity": "nhc", "renewTime": micro_time(datetime.now(UTC)), "leaseDurationSeconds": 3600}
    cluster.client.create(
        LEASES.path(namespace=MEDIK8S_NAMESPACE), {"metadata": {"name": f"node-{NODE}"}, "spec": spec}
    )
    condition = {"status": {"conditions": [{"type": "MaintenanceInProgress", "status": "True"}]}}
    cluster.kubectl("patch", "node", NODE, "--subresource=status", "--patch", json.dumps(condition))
    start()
    fleet.silence(NODE)
    command = re.search(r"`kubectl ([^`]+)`", seen.reaches(NODE, "Held/NodeHold").status.message)[1]
    cluster.kubectl(*shlex.split(command))
    assert ("nhc is working on it" in seen.reaches(NODE, "Held/Busy").status.message, fleet.actions()) == (
        True,
        [],
    )
    cluster.client.delete(LEASES.path(f"node-{NODE}", MEDIK8S_NAMESPACE))
    seen.reaches(NODE, "Recovered")


def test_the_right_to_read_that_lease_is_needed_only_where_medik8s_is_installed(cluster, request):
    client = cluster.client_for(cluster.service_account_token("default"))
    assert medik8s_hold(client, NODE, datetime.now(UTC)) is None
    install(
        cluster, Resource("remediation.medik8s.io/v1alpha1", "nodehealthchecks"), "NodeHealthCheck", "Cluster"
    )
    request.addfinalizer(lambda: cluster.client.delete(CRDS.path("nodehealthchecks.remediation.medik8s.io")))
    assert "grant that right" in medik8s_hold(client, NODE, datetime.now(UTC)).message


def test_without_the_right_to_delete_nodes_a_person_is_told_to(
    cluster, fleet, start, seen, autoheal, wait_for
):
    fleet.add_many(2)
    start(rebootAfter="1h", replaceAfter="never")
    assert autoheal("repair", f"node/{NODE}", "--action", "replace", "--yes").returncode == 0
    wait_for(lambda: f"kubectl delete node {NODE}" in seen.incidents(NODE)[0].status.message, "the advice")
    cluster.kubectl("delete", "node", NODE)
    seen.reaches(NODE, "Replaced")
