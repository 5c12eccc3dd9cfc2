"""Build the API path of each kind of object."""

from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True)
class Resource:
    api_version: str
    plural: str

    def path(self, name: str = "", namespace: str = "", subresource: str = "") -> str:
        root = "/apis/" if "/" in self.api_version else "/api/"
        parts = ["namespaces", namespace] if namespace else []
        parts += [part for part in (self.plural, name, subresource) if part]
        return root + "/".join([self.api_version, *map(_segment, parts)])


def _segment(text: str) -> str:
    # urllib3 would resolve a bare ".." against the path before it.
    return quote(text, safe="") if text.strip(".") else quote(text.replace(".", "%2E"))


NODES = Resource("v1", "nodes")
PODS = Resource("v1", "pods")
CLAIMS = Resource("v1", "persistentvolumeclaims")
VOLUMES = Resource("v1", "persistentvolumes")
DEPLOYMENTS = Resource("apps/v1", "deployments")
DISRUPTION_BUDGETS = Resource("policy/v1", "poddisruptionbudgets")
JOBS = Resource("batch/v1", "jobs")
CRON_JOBS = Resource("batch/v1", "cronjobs")
LONGHORN_REPLICAS = Resource("longhorn.io/v1beta2", "replicas")
VOLUME_ATTACHMENTS = Resource("storage.k8s.io/v1", "volumeattachments")
EVENTS = Resource("events.k8s.io/v1", "events")
LEASES = Resource("coordination.k8s.io/v1", "leases")
APPLICATIONS = Resource("argoproj.io/v1alpha1", "applications")
APP_PROJECTS = Resource("argoproj.io/v1alpha1", "appprojects")
SELF_REVIEWS = Resource("authentication.k8s.io/v1", "selfsubjectreviews")
CRDS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions")
