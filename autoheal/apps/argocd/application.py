"""The one reader of a raw Argo CD Application. The controller caches only `App`, which is made from it."""

from dataclasses import dataclass
from functools import cached_property

from autoheal.apps.argocd.operation import Operation, digest, parse_operation, revisions_of
from autoheal.apps.argocd.parents import parent_of
from autoheal.apps.argocd.redaction import without_credentials
from autoheal.kube.client import Json
from autoheal.records.observed import SeenPod

MODE_ANNOTATION = "autoheal.dev/self-heal"
PAUSE_ANNOTATION = "autoheal.dev/paused-by"
_PATHS_ANNOTATION = "argocd.argoproj.io/manifest-generate-paths"
_SKIP_ANNOTATION = "argocd.argoproj.io/skip-reconcile"
# A pod's controller is often named after the resource that is in Git, plus a suffix.
_MADE_BY = {"ReplicaSet": ("Deployment", "Rollout"), "Job": ("CronJob",)}

Workload = tuple[str, str, str]  # its kind, namespace and name


@dataclass(frozen=True)
class Ref:
    """The identity of one Kubernetes object."""

    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, entry: Json) -> "Ref":
        return cls(*(entry.get(key) or "" for key in ("group", "kind", "namespace", "name")))

    def __str__(self) -> str:
        return "/".join(filter(None, (self.kind, self.namespace, self.name)))


class Source:
    def __init__(self, spec: Json, revision: str, synced_revision: str, tool: str) -> None:
        self.spec = spec
        self.revision = revision  # the one that Argo CD last compared with
        self.synced_revision = synced_revision  # the one that it last applied
        self.tool = tool  # empty until Argo CD has detected it
        self.url = without_credentials(spec.get("repoURL") or "")
        self.path: str = spec.get("path") or ""
        self.chart: str = spec.get("chart") or ""
        self.value_files: list[str] = (spec.get("helm") or {}).get("valueFiles") or []
        self.in_git = not (self.chart or self.url.startswith("oci://"))
        # A source that renders nothing only provides value files for another source.
        self.renders = bool(self.path or self.chart or not spec.get("ref"))


class Application:
    """Plain fields are read at once. What is costly to work out is read when it is first used."""

    def __init__(self, raw: Json) -> None:
        self.raw = raw
        self.local = True  # it deploys to the cluster that we are reading, until a reader finds otherwise

        self.metadata: Json = raw["metadata"]
        self.name: str = self.metadata["name"]
        self.namespace: str = self.metadata["namespace"]
        self.annotations: Json = self.metadata.get("annotations") or {}
        self.annotated: bool = self.annotations.get(MODE_ANNOTATION, "").strip().lower() == "managed"
        self.marked = PAUSE_ANNOTATION in self.annotations

        self.spec: Json = raw.get("spec") or {}
        self.has_several_sources = bool(self.spec.get("sources")) and not self.spec.get("sourceHydrator")
        destination = self.spec.get("destination") or {}
        self.server: str = destination.get("server") or ""
        self.cluster: str = destination.get("name") or ""
        self.default_namespace: str = destination.get("namespace") or ""
        self.sync_policy: Json = self.spec.get("syncPolicy") or {}
        self.has_automated_policy = self.sync_policy.get("automated") is not None
        self._automated: Json = self.sync_policy.get("automated") or {}
        self.auto_sync = self.has_automated_policy and self._automated.get("enabled") is not False
        self.self_heal = bool(self._automated.get("selfHeal"))
        self.prunes = bool(self._automated.get("prune"))

        self.status: Json = raw.get("status") or {}
        self.comparison: Json = self.status.get("sync") or {}
        self.sync: str = self.comparison.get("status") or ""
        self.history: list[Json] = self.status.get("history") or []  # oldest first
        self.operation_state: Json = self.status.get("operationState") or {}
        self.sync_result: Json = self.operation_state.get("syncResult") or {}
        self._resources: list[Json] = self.status.get("resources") or []

    @property
    def target(self) -> str:
        return f"app/{self.namespace}/{self.name}"

    @property
    def health(self) -> str:
        return (self.status.get("health") or {}).get("status") or ""

    @property
    def skipped(self) -> bool:
        """Whether an annotation tells Argo CD to leave the app alone."""
        return self.annotations.get(_SKIP_ANNOTATION, "").lower() in ("true", "t", "1")

    @property
    def revisions(self) -> tuple[str, ...]:
        """The revisions that the app should be at."""
        return revisions_of(self.comparison, self.has_several_sources)

    @cached_property
    def operation(self) -> Operation | None:
        return parse_operation(self.raw.get("operation"), self.operation_state, self.has_several_sources)

    @cached_property
    def sources_digest(self) -> str:
        if hydrator := self.spec.get("sourceHydrator"):  # Argo CD derives its source in this way
            synced = hydrator["syncSource"]
            url = synced.get("repoURL") or hydrator["drySource"]["repoURL"]
            branch = synced.get("targetBranch")
            return digest({"repoURL": url, "path": synced.get("path"), "targetRevision": branch})
        return digest(self.spec.get("sources") or self.spec.get("source"))

    @cached_property
    def sources(self) -> list[Source]:
        applied = self.sync_result if self.operation_state.get("phase") == "Succeeded" else {}
        compared = listed(self.comparison, "revision")
        last_synced = listed(applied or (self.history or [{}])[-1], "revision")
        synced = compared if self.sync == "Synced" else last_synced
        hydrated = (self.comparison.get("comparedTo") or {}).get("source") or {}
        tools = listed(self.status, "sourceType")
        return [
            Source(each, _nth(compared, index), _nth(synced, index), _nth(tools, index))
            for index, each in enumerate(self.spec.get("sources") or [self.spec.get("source") or hydrated])
        ]

    @cached_property
    def resources(self) -> dict[Ref, Json]:
        return {Ref.of(each): each for each in self._resources}

    @property
    def out_of_sync(self) -> list[Ref]:
        return [ref for ref, entry in self.resources.items() if _differs(entry)]

    @property
    def drifted(self) -> list[Json]:
        """The resources that a self-heal would sync. There are none if the difference is a due deploy."""
        last = self.operation
        if not (self.sync == "OutOfSync" and last and last.ended and (last.succeeded or last.is_heal)):
            return []
        # With that annotation, Argo CD skips the commits that do not touch the app.
        same_commit = last.revisions == self.revisions or _PATHS_ANNOTATION in self.annotations
        if not same_commit or last.sources != self.sources_digest:
            return []
        # Like Argo CD, we neither prune nor empty an app unless its policy allows that.
        drifted = [each for each in self._resources if _differs(each) and not each.get("hook")]
        if not self.prunes:
            return [each for each in drifted if not each.get("requiresPruning")]
        empties_app = all(each.get("requiresPruning") for each in self._resources)
        return [] if empties_app and not self._automated.get("allowEmpty") else drifted

    def tracks(self, metadata: Json) -> bool:
        """Tell whether an object has Argo CD's tracking label or annotation for this app."""
        parent = parent_of({**metadata, "ownerReferences": ()})
        return parent is not None and parent.name in (self.name, f"{self.namespace}_{self.name}")

    def owns(self, pod: SeenPod) -> bool:
        """Tell whether the pod belongs to this app. It goes by names, so it works for a deleted pod too."""
        return not self.workloads.isdisjoint(makers_of(pod))

    @cached_property
    def workloads(self) -> set[Workload]:
        return {
            (it.get("kind") or "", it.get("namespace") or "", it.get("name") or "") for it in self._resources
        }


def makers_of(pod: SeenPod) -> list[Workload]:
    """List the resources in Git that may have made this pod."""
    kind, _, name = (pod.owner or f"Pod/{pod.name}").partition("/")
    above = ((maker, pod.namespace, name.rpartition("-")[0]) for maker in _MADE_BY.get(kind, ()))
    return [(kind, pod.namespace, name), *above]


def listed(holder: Json, key: str) -> list[str]:
    """Read `revisions` or else `revision`, and the like. The app may have had other sources at the time."""
    return holder.get(f"{key}s") or ([holder[key]] if holder.get(key) else [])


def _differs(resource: Json) -> bool:
    return resource.get("status") == "OutOfSync"


def _nth(values: list[str], index: int) -> str:
    return values[index] if index < len(values) else ""
