"""Build the records that an uninstall must undo, and the config of a large fleet."""

from autoheal.nodes.effects.job_template import JobSubject, job_from
from autoheal.records.app_incident import AppIncident
from tests.support.job_templates import shipped


def endless_job(name):
    """One of ours, for a node that does not exist."""
    return job_from(shipped("burn-in"), name, JobSubject("gone", "", "", "", ""))


def paused_incident(name, uid):
    status = {"phase": "Paused", "mode": "Observed", "openedAt": "2030-01-01T00:00:00Z", "selfHeal": "Taken"}
    spec = {"app": {"namespace": "argocd", "name": name, "uid": uid}}
    return AppIncident.model_validate(
        {"metadata": {"name": f"{name}-1"}, "spec": spec, "status": status}
    ).to_json()


def with_bmcs(count, password_file="/run/secrets/bmc"):
    nodes = {f"rack-{it}": {"url": f"https://127.0.0.1:1/redfish/v1/Systems/{it}"} for it in range(count)}
    settings = {"username": "autoheal", "passwordFile": str(password_file), "nodes": nodes}
    return {"providers": [{"driver": "redfish", "settings": settings}]}
