"""autoheal in real pods, on real kubelets. Run these with `make test-lab`."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from ipaddress import ip_network

import pytest

from autoheal.kube.resources import DISRUPTION_BUDGETS, NODES
from autoheal.nodes.observe.marks import OUR_CORDON
from autoheal.records.progress import COLLECT, VERIFY
from autoheal.sandbox.cloud import Machine
from autoheal.sandbox.kubelet import is_ready, node_conditions
from autoheal.sandbox.workloads import ready_pods
from tests.chart.helm import NAMESPACE
from tests.lab import images, jobs, network
from tests.lab.cluster import FAULT, FENCE_SOON, FIX_SOON, PATIENCE_SECONDS, REPLACE_SOON, TESTED
from tests.lab.writer import WRITE, WriteLog
from tests.support.cluster import disruption_budget


def calls(incident):
    return [(each.action, each.provider, each.outcome) for each in incident.status.actions]


def job_of(lab, guest, step):
    return lab.seen.incidents(guest.name)[-1].status.progress(step).job


def test_a_simulated_kubelet_reports_the_same_conditions_as_a_real_one(lab):
    def summary(conditions):
        return {(each["type"], each["status"], each["reason"]) for each in conditions}

    running = lab.seen.node(lab.first_report["metadata"]["name"])
    for node, starting in ((lab.first_report, True), (running, False)):
        simulated = node_conditions(Machine("", "", "", starting=starting), {})
        assert summary(node["status"]["conditions"]) == summary(simulated)


def test_a_drain_that_the_last_release_began_ends_after_the_upgrade_and_the_rebooted_node_is_tested(lab):
    lab.install(images.RELEASED, replicas=1)
    guest = lab.guest(hosts_leader=False)
    pod, first_boot = lab.deploy("guarded", guest), lab.boot_id(guest)
    lab.client.create(DISRUPTION_BUDGETS.path(namespace="default"), disruption_budget("guarded", 1))
    lab.plane.kubectl("label", "node", guest.name, f"{TESTED}=true")
    lab.report_fault(guest, "True")
    held = lab.seen.reaches(guest.name, "Held/DrainBlocked")
    assert pod in held.status.message

    lab.install(images.CURRENT, replicas=1)
    lab.wait_for(lambda: len(lab.pods("controller")) == 1 and lab.leader(), "the old replica to stop")
    assert lab.seen.is_cordoned(guest.name)
    assert ready_pods(lab.client, "guarded") == {pod: guest.name}
    assert lab.machines.resets(guest) == 0

    lab.client.delete(DISRUPTION_BUDGETS.path("guarded", "default"))
    lab.wait_for(lambda: lab.machines.resets(guest), "the reset")
    assert pod not in lab.plane.kubectl("get", "pods")
    lab.wait_for(lambda: lab.boot_id(guest) != first_boot, "the guest to boot")
    with jobs.held_test(PATIENCE_SECONDS) as wait_for_its_pod:
        lab.report_fault(guest, "False")
        assert wait_for_its_pod() in ip_network(guest.pod_subnet)
        lab.wait_for(lambda: job_of(lab, guest, VERIFY).has_started, "autoheal to see the test run")
        assert (is_ready(lab.seen.node(guest.name)), lab.seen.is_cordoned(guest.name)) == (True, True)
    incident = lab.seen.reaches(guest.name, "Recovered")
    lab.plane.kubectl("label", "node", guest.name, f"{TESTED}-")
    evidence, test = job_of(lab, guest, COLLECT), job_of(lab, guest, VERIFY)
    assert (evidence.outcome, test.outcome) == ("Succeeded", "Succeeded")
    assert all(each in jobs.log(lab.plane, evidence) for each in (FAULT, "Linux version", "kubelet"))
    assert incident.metadata.uid == held.metadata.uid
    assert calls(incident) == [("Reboot", "redfish", "Accepted")]
    assert lab.machines.resets(guest) == 1
    assert not lab.seen.is_cordoned(guest.name)
    assert guest.name not in ready_pods(lab.client, "guarded").values()


def test_a_job_restarts_a_stopped_kubelet_from_the_other_guest_and_a_faulty_one_on_its_own(lab):
    lab.settle_with(replicas=1)
    guest = lab.guest(hosts_leader=False)
    first_boot, resets = lab.boot_id(guest), lab.machines.resets(guest)
    jobs.allow_ssh(lab.client, guest)
    lab.plane.kubectl("label", "node", guest.name, f"{FIX_SOON}=true")

    guest.stop_kubelet()
    lab.seen.reaches(guest.name, "Fixing")
    incident = lab.seen.reaches(guest.name, "Recovered")
    assert calls(incident) == [("Fix", "job/restart-kubelet-ssh", "Accepted")]
    assert jobs.node_of(lab.plane, job_of(lab, guest, "Fix")) == lab.guest(hosts_leader=True).name

    kubelet = guest.shell("pidof kubelet")
    lab.report_fault(guest, "True")
    lab.seen.reaches(guest.name, "Fixing")
    fix = lab.wait_for(lambda: (it := job_of(lab, guest, "Fix")) and it.outcome and it, "the fix to end")
    assert (fix.outcome, jobs.node_of(lab.plane, fix)) == ("Succeeded", guest.name)
    assert guest.shell("pidof kubelet") != kubelet
    lab.report_fault(guest, "False")
    assert calls(lab.seen.reaches(guest.name, "Recovered")) == [("Fix", "job/restart-kubelet", "Accepted")]
    lab.plane.kubectl("label", "node", guest.name, f"{FIX_SOON}-")
    assert (lab.boot_id(guest), lab.machines.resets(guest)) == (first_boot, resets)


@pytest.mark.parametrize("hosts_leader", [False, True], ids=["other", "leader"])
def test_a_guest_whose_disk_does_not_boot_is_rebooted_once_and_then_replaced(lab, hosts_leader):
    lab.settle_with(replicas=2 if hosts_leader else 1)
    guest, name = lab.guest(hosts_leader=hosts_leader), f"web-{int(hosts_leader)}"
    pod, leader, resets = lab.deploy(name, guest), lab.leader(), lab.machines.resets(guest)
    lab.plane.kubectl("label", "node", guest.name, f"{REPLACE_SOON}=true")
    guest.destroy_disk()
    incident = lab.seen.reaches(guest.name, "Replaced")
    assert calls(incident) == [("Reboot", "redfish", "Accepted"), ("Replace", "webhook", "Accepted")]
    assert (lab.machines.resets(guest), lab.provider.replaced.count(guest)) == (resets + 1, 1)
    assert "The disk does not boot." in lab.machines.console(guest)
    assert incident.status.successor.name == lab.provider.started[-1].name
    assert lab.seen.node(guest.name) is None
    assert (lab.wait_for(lab.leader, "a leader") != leader) == hosts_leader
    lab.wait_for(lambda: ready_pods(lab.client, name).keys() - {pod}, f"{name} to run again")
    title = f"autoheal: node/{guest.name} was replaced"
    lab.wait_for(lambda: title in lab.inbox.titles, "the notification")
    lab.wait_until_settled()
    if hosts_leader:  # the second replica had no node meanwhile
        assert incident.status.successor.name in lab.replicas().values()


@pytest.mark.parametrize(
    ("hosts_leader", "driver"), [(True, "redfish"), (False, "fence-agents")], ids=["leader", "other-ipmi"]
)
def test_a_partitioned_writer_is_fenced_before_its_successor_writes(lab, hosts_leader, driver, capsys):
    lab.settle_with(replicas=2 if hosts_leader else 1, driver=driver)
    guest, name = lab.guest(hosts_leader=hosts_leader), f"db-{int(hosts_leader)}"
    lab.plane.kubectl("label", "node", guest.name, f"{FENCE_SOON}=true")
    with closing(WriteLog()) as log:
        lab.deploy(name, guest, stateful=True, script=WRITE)
        lab.wait_for(lambda: log.times, "the first write")
        with network.without_api_server(guest, lab.plane.port):
            cut_at = time.time()
            lab.wait_for(lambda: lab.is_out_of_service(guest), "the taint", every=0.1)
            tainted_at = time.time()  # by the clock of the log, which a guest's may differ from
            lab.wait_for(lambda: len(log.times) > 1, "a write of the new pod")
        lab.plane.kubectl("delete", "statefulset", name, "--wait=false")
        incident = lab.seen.reaches(guest.name, "Recovered")
    lab.plane.kubectl("label", "node", guest.name, f"{FENCE_SOON}-")

    old, new = log.times.values()
    not_ready_at = incident.status.unhealthy_since.timestamp()
    assert not_ready_at < old[-1] < tainted_at < new[0]
    assert calls(incident) == [("Fence", driver, "Accepted"), ("Reboot", driver, "Accepted")]
    assert not lab.is_out_of_service(guest)
    moments = {
        "NotReady": not_ready_at,
        "last old write": old[-1],
        "taint": tainted_at,
        "first new write": new[0],
    }
    with capsys.disabled():
        print(
            "\nSeconds after the cut:", ", ".join(f"{what} {at - cut_at:.1f}" for what, at in moments.items())
        )


def test_a_guest_whose_kernel_has_panicked_is_rebooted_once_over_ipmi_and_comes_back(lab):
    lab.settle_with(replicas=1, driver="fence-agents")
    guest = lab.guest(hosts_leader=False)
    switches, first_boot, earlier = (
        lab.machines.switches(guest),
        lab.boot_id(guest),
        lab.seen.incidents(guest.name),
    )
    guest.panic()
    lab.wait_for(lambda: len(lab.seen.incidents(guest.name)) > len(earlier), "an incident")
    incident = lab.seen.reaches(guest.name, "Recovered")
    assert "Kernel panic" in lab.machines.console(guest)
    assert calls(incident) == [("Reboot", "fence-agents", "Accepted")]
    assert lab.machines.switches(guest) == [*switches, "off", "on"]
    assert lab.boot_id(guest) != first_boot


def test_helm_test_passes_and_the_uninstall_hook_undoes_a_cordon(lab):
    lab.settle_with(replicas=1, driver="fence-agents")
    guest = lab.guest(hosts_leader=False)
    with ThreadPoolExecutor() as pool:
        tested = pool.submit(lab.helm, "test", "autoheal", "--logs")
        lab.deploy("blocking", guest)
    assert "fence-agents" in tested.result()
    assert "webhook" in tested.result()
    assert "verifyJob burn-in: its Job is accepted" in tested.result()

    lab.client.create(DISRUPTION_BUDGETS.path(namespace="default"), disruption_budget("blocking", 1))
    lab.report_fault(guest, "True")
    lab.wait_for(lambda: lab.seen.is_cordoned(guest.name), "the cordon")
    lab.helm("uninstall", "autoheal")
    lab.installed = None
    lab.wait_for(lambda: not lab.pods("controller"), "the replicas to stop")
    node = lab.client.get(NODES.path(guest.name))
    assert not node["spec"].get("unschedulable")
    assert OUR_CORDON not in node["metadata"]["annotations"]
    assert not lab.plane.kubectl("get", "deployments,jobs,services", f"--namespace={NAMESPACE}", "-o", "name")
