"""Follows a live object's owners to the Application that deploys it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from autoheal.apps.argocd.application import Application, Ref
from autoheal.diagnosis.drift import Autoscaler, autoscalers_of, read_metadata, scaled_field
from autoheal.diagnosis.snapshot import Gaps
from autoheal.errors import BadInput, Failure
from autoheal.kube.client import Client, Json
from autoheal.kube.discovery import Discovery

_MAX_OWNERS = 10
_REPLICAS = "spec.replicas"
_SCALABLE = ("Deployment", "StatefulSet", "ReplicaSet", "Rollout")


@dataclass(frozen=True)
class Chain:
    """An object and its owners, up to the one that an app deploys, and what scales that one."""

    refs: Sequence[Ref]
    autoscalers: tuple[Autoscaler, ...] = ()
    scaled_field: str = _REPLICAS


def split_object(text: str) -> tuple[str, str]:
    kind, _, name = text.strip().partition("/")
    if not kind or not name or "/" in name:
        raise BadInput(f"{text!r} names no object: write KIND/NAME, like deployment/web, and -n NAMESPACE")
    return kind, name


def if_near(namespace: str, app: Application) -> Application | None:
    """Keep an app only if it could deploy an object of this namespace, or an owner of one."""
    return app if any(there in (namespace, "") for _, there, _ in app.workloads) else None


def find_app(
    client: Client, text: str, namespace: str, apps: Sequence[Application], gaps: Gaps
) -> tuple[Chain, Application]:
    chain = []
    for ref, metadata in _upwards(client, text, namespace, gaps):
        chain.append(ref)
        listing = [app for app in apps if ref in app.resources]
        # An app for another cluster may list an object of the same name; a mark on the object settles it.
        found = [app for app in listing if app.tracks(metadata)] or [app for app in listing if app.local]
        if found:
            return _with_autoscalers(client, chain, metadata, gaps), found[0]
    owners = f", nor its owners ({', '.join(map(str, chain[1:]))})" if chain[1:] else ""
    unread = "".join(f"; {each.source} not read: {each.message}" for each in gaps.unread)
    raise Failure(f"no Application in this cluster deploys {chain[0]}{owners}{unread}")


def _with_autoscalers(client: Client, refs: list[Ref], metadata: Json, gaps: Gaps) -> Chain:
    field = scaled_field(metadata)
    if not (field or refs[-1].kind in _SCALABLE):  # a heal wipes out the trace of the last write
        return Chain(refs)
    found = gaps.read("HorizontalPodAutoscalers", partial(autoscalers_of, client, refs[-1]))
    return Chain(refs, found or (), field or _REPLICAS)


def _upwards(client: Client, text: str, namespace: str, gaps: Gaps) -> Iterator[tuple[Ref, Json]]:
    word, name = split_object(text)
    discovery = Discovery(client)
    kind = discovery.resolve(word)
    if kind is None:
        raise BadInput(f"the cluster has no kind {word!r}: see `kubectl api-resources`")
    ref = Ref(kind.group, kind.name, namespace if kind.namespaced else "", name)
    metadata = read_metadata(client, discovery, ref)
    if metadata is None:
        where = f" in namespace {namespace}: pass another -n" if kind.namespaced else ""
        raise Failure(f"there is no {kind.name} {name}{where}")
    for _ in range(_MAX_OWNERS):
        yield ref, metadata
        owners = metadata.get("ownerReferences") or []
        owner = next((each for each in owners if each.get("controller")), owners[0] if owners else None)
        if owner is None:
            return
        group = owner["apiVersion"].rpartition("/")[0]
        served = discovery.find(group, owner["kind"])
        ref = Ref(
            group, owner["kind"], "" if served and not served.namespaced else ref.namespace, owner["name"]
        )
        metadata = gaps.read(str(ref), partial(read_metadata, client, discovery, ref)) or {}
