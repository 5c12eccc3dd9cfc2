"""Finds what would keep a Job of the user's from running. The API server is only asked for dry runs."""

import re
import secrets
from collections.abc import Iterator
from difflib import get_close_matches

from urllib3 import BaseHTTPResponse

from autoheal.config.model import Config
from autoheal.kube.client import Client, Json
from autoheal.kube.errors import ApiError
from autoheal.kube.resources import JOBS, PODS, Resource
from autoheal.nodes.effects.job_template import RUN_ON, JobSubject, job_from, runs_on_node
from autoheal.nodes.effects.jobs import read_template
from autoheal.operations.checks.access import is_allowed
from autoheal.operations.checks.finding import Finding, Level
from autoheal.operations.rbac import Permission, why_jobs_are_unsafe
from autoheal.plugin import Rejected

_SAMPLE = JobSubject("sample-node", "192.0.2.1", "", "autoheal check", "sample-incident")
_WARNING = re.compile(r'299 \S+ "((?:\\.|[^"\\])*)"')
_POD_SECURITY = "would violate PodSecurity"


def findings(config: Config, client: Client, own_namespace: str) -> Iterator[Finding]:
    if unsafe := why_jobs_are_unsafe(config, client, own_namespace):
        yield Finding(Level.PROBLEM, unsafe)
    for name, keys in config.nodes.job_templates.items():
        found = []
        try:
            template = read_template(client, config.jobs.namespace, name)
            found += [Finding(Level.PROBLEM, each) for each in _run_on_mistakes(template)]
            found += _try_job(client, template)
            place = "on the node" if runs_on_node(template) else "on another node"
            found = found or [Finding(Level.OK, f"its Job is accepted, and runs {place}")]
        except (Rejected, ApiError) as error:
            found.append(Finding(Level.PROBLEM, str(error)))
        yield from (Finding(it.level, f"{' and '.join(keys)} {name}: {it.message}") for it in found)


def _run_on_mistakes(template: Json) -> Iterator[str]:
    """Find a mistyped or misplaced key. With one, a test would pass on the wrong node."""
    if runs_on_node(template):
        return
    job = template["spec"]["jobTemplate"]
    for owner, part in (("CronJob", template), ("jobTemplate", job), ("pod", job["spec"]["template"])):
        for kind in ("annotation", "label"):
            marks = (part.get("metadata") or {}).get(f"{kind}s") or {}
            for key, value in marks.items():
                if value and get_close_matches(key.lower(), [RUN_ON], cutoff=0.85):
                    yield (
                        f"the {owner}'s {kind} `{key}: {value}` has no effect, so it never runs on the node: "
                        f"give the CronJob the annotation `{RUN_ON}: node`, or remove it"
                    )


def _try_job(client: Client, template: Json) -> Iterator[Finding]:
    job = job_from(template, f"check-{secrets.token_hex(8)}", _SAMPLE)
    namespace, pod = job["metadata"]["namespace"], job["spec"]["template"]

    def may_create(group: str, resource: str) -> bool:
        return is_allowed(
            client, Permission(group=group, resource=resource, namespace=namespace, verb="create")
        )

    if not may_create("batch", "jobs"):  # as in a dry run; otherwise the check of the rights reports it
        yield Finding(
            Level.WARNING,
            "it is there and suspended, but this user may not create Jobs, so none was tried: "
            "run `autoheal check` with your own credentials",
        )
        return
    warnings = _dry_run(client, JOBS, namespace, job)
    if may_create("", "pods"):
        # Only the pod itself meets Pod Security's enforced level, a quota, and a missing ServiceAccount.
        named = pod["metadata"] | {"name": job["metadata"]["name"]}
        _dry_run(client, PODS, namespace, pod | {"metadata": named})
        return
    labels = "pod-security.kubernetes.io/enforce and pod-security.kubernetes.io/warn"
    fix = f"change the template, or set the labels {labels} of namespace {namespace} to a level that it meets"
    yield from (Finding(Level.PROBLEM, f"its pod {it}: {fix}") for it in warnings if _POD_SECURITY in it)


def _dry_run(client: Client, resource: Resource, namespace: str, body: Json) -> list[str]:
    """Have the API server judge an object without storing it, and return its warnings."""
    warnings: list[str] = []

    def read(response: BaseHTTPResponse) -> bytes:
        quoted = _WARNING.findall(response.headers.get("Warning", ""))
        warnings.extend(re.sub(r"\\(.)", r"\1", each) for each in quoted)
        return response.data

    client.request("POST", resource.path(namespace=namespace), body, params={"dryRun": "All"}, read=read)
    return warnings
