"""Makes, watches and deletes the Jobs of the user's own steps."""

from contextlib import suppress
from ipaddress import ip_address

from autoheal.kube.client import Client, Json
from autoheal.kube.errors import ApiError, unless_missing
from autoheal.kube.resources import CRON_JOBS, JOBS, NODES, PODS
from autoheal.nodes.effects.job_template import RUN_ON, JobSubject, job_from, runs_on_node
from autoheal.nodes.questions import CheckJob, JobState
from autoheal.plugin import OutcomeUnknown, Rejected, http_failure
from autoheal.records.base import clip, one_line
from autoheal.records.incident import NodeIncident
from autoheal.records.progress import JobOutcome, JobRun

_COULD_NOT_START = ("StartError", "ContainerCannotRun", "ContainerStatusUnknown")


def read_template(client: Client, namespace: str, name: str) -> Json:
    """Return the CronJob. Raise Rejected if it cannot serve as a template."""
    cron_job = client.find(CRON_JOBS.path(name, namespace))
    if cron_job is None:
        raise Rejected(f"there is no CronJob {name} in namespace {namespace}")
    if not cron_job["spec"].get("suspend"):
        raise Rejected(f"CronJob {namespace}/{name} also runs on its schedule: set `suspend: true`")
    if RUN_ON in (cron_job["metadata"].get("annotations") or {}) and not runs_on_node(cron_job):
        raise Rejected(f"CronJob {namespace}/{name} has {RUN_ON}, but not as `node`: correct or remove it")
    return cron_job


def make(client: Client, run: JobRun, incident: NodeIncident) -> None:
    """Make the Job, unless it exists. It fails as a driver's call does."""
    node = incident.spec.node
    try:
        template = read_template(client, run.namespace, run.template)
        address = _internal_ip(client.find(NODES.path(node.name)) or {})
    except ApiError as error:
        raise Rejected(str(error), retryable=not 400 <= error.status < 429) from None
    subject = JobSubject(
        node.name, address, node.provider_id, run.fault, incident.name, incident.metadata.uid or ""
    )
    try:
        client.create(JOBS.path(namespace=run.namespace), job_from(template, run.name, subject))
    except ApiError as error:
        if not error.conflict:
            raise http_failure(error.status, str(error)) from None


def _internal_ip(node: Json) -> str:
    """A kubelet writes its own addresses, so only a real one gets near a command such as ssh."""
    for each in node.get("status", {}).get("addresses", ()):
        with suppress(ValueError):
            if each["type"] == "InternalIP" and "%" not in each["address"]:
                return str(ip_address(each["address"]))
    return ""


def delete(client: Client, namespace: str, name: str) -> None:
    """Delete a Job with its pods, which Kubernetes would otherwise leave running."""
    unless_missing(
        lambda: client.request("DELETE", JOBS.path(name, namespace), {"propagationPolicy": "Background"})
    )


def check(client: Client, question: CheckJob, incident: NodeIncident) -> JobState:
    run = question.run
    try:
        if question.deletes:
            delete(client, run.namespace, run.name)
            return JobState(run.name, is_of_deletion=True)
        job = client.find(JOBS.path(run.name, run.namespace))
        if job is None and question.makes:
            if question.machine_is_down and runs_on_node(read_template(client, run.namespace, run.template)):
                return JobState(
                    run.name, outcome=JobOutcome.ENDED, message="it needs the machine, which is off"
                )
            make(client, run, incident)
            return JobState(run.name, exists=True)
        return _state(client, job) if job else JobState(run.name)
    except Rejected as refusal:
        if refusal.retryable:
            return JobState(run.name, error=clip(str(refusal)))
        return JobState(run.name, outcome=JobOutcome.NOT_MADE, message=clip(str(refusal)))
    except (ApiError, OutcomeUnknown) as error:
        return JobState(run.name, error=clip(str(error)), is_of_deletion=question.deletes)


def _state(client: Client, job: Json) -> JobState:
    name, namespace = job["metadata"]["name"], job["metadata"]["namespace"]
    own = {"labelSelector": f"batch.kubernetes.io/controller-uid={job['metadata']['uid']}"}
    pods = sorted(
        client.items(PODS.path(namespace=namespace), own), key=lambda it: it["metadata"]["creationTimestamp"]
    )
    # A pod that is being deleted was stopped from outside, so how it ends says nothing.
    kept = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
    failed = [pod for pod in kept if pod.get("status", {}).get("phase") == "Failed"]
    outcome = _outcome(job, has_failed_pod=bool(failed))
    if outcome is JobOutcome.DELETED:
        message = "its pod was evicted, preempted or deleted"
    elif kept:
        message = _last_words((failed if outcome is JobOutcome.FAILED else kept)[-1])
    else:  # only an Event says why, as when Pod Security or a quota forbids the pod. It outlasts the Job
        message = "" if outcome else f"it has no pod: see `kubectl -n {namespace} events --for job/{name}`"
    return JobState(
        name,
        exists=True,
        deadline_seconds=job["spec"].get("activeDeadlineSeconds"),
        has_started=any(map(_has_started, pods)),
        outcome=outcome,
        message=clip(one_line(message).strip()),
    )


def _outcome(job: Json, *, has_failed_pod: bool) -> JobOutcome | None:
    ends = {it["type"]: it for it in job.get("status", {}).get("conditions", ()) if it["status"] == "True"}
    if "Complete" in ends:
        return JobOutcome.SUCCEEDED
    # From Kubernetes 1.31, Failed waits until the pods have ended, which they never do on a dead node.
    if not (failure := ends.get("Failed") or ends.get("FailureTarget")):
        return None
    if failure.get("reason") == "DeadlineExceeded":
        return JobOutcome.TIMED_OUT
    return JobOutcome.FAILED if has_failed_pod else JobOutcome.DELETED  # a Job counts a lost pod as failed


def _has_started(pod: Json) -> bool:
    """Tell whether each of the pod's commands ran. A wrong image or program says nothing of the node."""
    statuses = pod.get("status", {}).get("containerStatuses", ())
    return bool(statuses) and all(
        _ran(it.get("state", {})) or _ran(it.get("lastState", {})) for it in statuses
    )


def _ran(state: Json) -> bool:
    ended = state.get("terminated")
    return "running" in state or bool(ended and ended.get("reason") not in _COULD_NOT_START)


def _last_words(pod: Json) -> str:
    """Return how the pod's containers have ended, or why they do not run."""
    status = pod.get("status", {})
    said = map(_words_of, (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())))
    unmet = (
        each.get("message") for each in status.get("conditions", ()) if each.get("reason") == "Unschedulable"
    )
    return "; ".join(filter(None, (*said, status.get("message"), *unmet)))


def _words_of(container: Json) -> str:
    state = container.get("state", {})
    details = state.get("terminated") or state.get("waiting") or {}
    code, reason = details.get("exitCode"), details.get("reason", "Error")
    cause = "" if reason == "Error" else f" ({reason})"
    how = f"{container['name']} exited with {code}{cause}" if code else ""
    return ": ".join(filter(None, (how, details.get("message", "").strip())))
