"""Builds a Job from a suspended CronJob, as `kubectl create job --from` does, for one node."""

from copy import deepcopy
from typing import NamedTuple

from autoheal.kube.client import Json
from autoheal.records.base import API_VERSION, one_line
from autoheal.records.progress import USUAL_JOB_SECONDS

RUN_ON = "autoheal.dev/run-on"
OUR_JOB = "autoheal.dev/job"  # a label of each Job that we make, and of its pods
USUALLY_KEPT_SECONDS = 24 * 3600  # its pod's log may be the evidence
LEAST_KEPT_SECONDS = 3600  # so that a controller that was away can still read its result


class JobSubject(NamedTuple):
    node: str
    node_ip: str
    provider_id: str
    fault: str
    incident: str
    incident_uid: str = ""


def job_from(cron_job: Json, name: str, subject: JobSubject) -> Json:
    template = deepcopy(cron_job["spec"]["jobTemplate"])
    spec, pod = template["spec"], template["spec"]["template"]
    about = {"autoheal.dev/node": subject.node, "autoheal.dev/incident": subject.incident}
    metadata = {"name": name, "namespace": cron_job["metadata"]["namespace"], **_marked(template, about)}
    if subject.incident_uid:  # so that no Job outlasts its record
        owner = {"apiVersion": API_VERSION, "kind": "NodeIncident", "name": subject.incident}
        metadata["ownerReferences"] = [owner | {"uid": subject.incident_uid}]
    pod["metadata"] = _marked(pod, about)
    spec["suspend"] = False
    # With OnFailure, the kubelet runs a failed command again, and its pod and result are then deleted.
    pod["spec"]["restartPolicy"] = "Never"
    spec.setdefault("backoffLimit", 0)
    spec.setdefault("activeDeadlineSeconds", USUAL_JOB_SECONDS)
    spec["ttlSecondsAfterFinished"] = max(
        spec.get("ttlSecondsAfterFinished", USUALLY_KEPT_SECONDS), LEAST_KEPT_SECONDS
    )
    for container in (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]):
        _add_environment(container, subject)
    _place(pod["spec"], subject.node, on_node=runs_on_node(cron_job))
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def runs_on_node(cron_job: Json) -> bool:
    return str((cron_job["metadata"].get("annotations") or {}).get(RUN_ON, "")).strip().lower() == "node"


def _marked(template: Json, about: dict[str, str]) -> Json:
    metadata = template.get("metadata") or {}
    return {
        "labels": (metadata.get("labels") or {}) | {OUR_JOB: "true"},
        "annotations": (metadata.get("annotations") or {}) | about,
    }


def _add_environment(container: Json, subject: JobSubject) -> None:
    ours = {
        "AUTOHEAL_NODE": subject.node,
        "AUTOHEAL_NODE_IP": subject.node_ip,
        "AUTOHEAL_PROVIDER_ID": subject.provider_id,
        "AUTOHEAL_FAULT": subject.fault,
        "AUTOHEAL_INCIDENT": subject.incident,
    }
    # Kubernetes would expand $(NAME) to another variable, perhaps a secret, and turns $$ into $.
    first = [{"name": name, "value": one_line(text).replace("$", "$$")} for name, text in ours.items()]
    container["env"] = [*first, *(each for each in container.get("env", ()) if each["name"] not in ours)]


def _place(pod: Json, node: str, *, on_node: bool) -> None:
    """Put the pod on the node, as a DaemonSet does, or keep it off. The scheduler still finds it room."""
    wanted = [{"key": "metadata.name", "operator": "In" if on_node else "NotIn", "values": [node]}]
    named = pod.pop("nodeName", None)
    if on_node:
        pod.update(tolerations=[{"operator": "Exists"}], affinity={})
    elif named:
        wanted.append({"key": "metadata.name", "operator": "In", "values": [named]})
    affinity = pod.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    required = affinity.setdefault(
        "requiredDuringSchedulingIgnoredDuringExecution", {"nodeSelectorTerms": [{}]}
    )
    for term in required["nodeSelectorTerms"]:  # any one of them is enough, so each needs it
        term["matchFields"] = [*term.get("matchFields", ()), *wanted]
