"""Define the commands that only read: status, history, explain, trace and ui."""

from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from autoheal.cli.chosen import chosen_flags
from autoheal.cli.options import (
    AllContexts,
    Format,
    HistoryFormat,
    Kubeconfig,
    KubeContext,
    KubeContexts,
    Namespace,
    Output,
    cluster_of,
)
from autoheal.cli.output import note
from autoheal.clock import utc_now
from autoheal.errors import BadInput, flag_value
from autoheal.records.targets import parse_target

if TYPE_CHECKING:
    from autoheal.cli.clusters import Clusters
    from autoheal.kube.client import Client


def status(
    watch: Annotated[bool, Option("--watch", "-w", help="Keep it up to date, until Ctrl-C.")] = False,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    contexts: KubeContexts = None,
    all_contexts: AllContexts = False,
    namespace: Namespace = None,
) -> None:
    """Show the mode, breaker, budget and open incidents."""
    from autoheal.cli.screen import show, watch_status
    from autoheal.diagnosis.status import status_reader
    from autoheal.diagnosis.text.status import CLUSTER_HEADER, cluster_rows, status_text

    reader = partial(status_reader, namespace=namespace)
    with suppress(KeyboardInterrupt) if watch else nullcontext():
        if clusters := _several(kubeconfig, contexts, all_contexts):
            if watch:
                clusters.watch_status(reader, output)
            else:
                clusters.show("status", reader, CLUSTER_HEADER, cluster_rows, output)
        elif watch:
            watch_status(reader(_only(kubeconfig, contexts)), output)
        else:
            show(reader(_only(kubeconfig, contexts))(), status_text, output)


def history(
    since: Annotated[
        str | None,
        Option(metavar="WHEN", help="Only those closed since then: like 24h, 7d or 2030-01-31T18:00:00Z."),
    ] = None,
    nodes: Annotated[
        list[str] | None, Option("--node", metavar="NAME", help="Only this node. May be repeated.")
    ] = None,
    pools: Annotated[
        list[str] | None, Option("--pool", metavar="NAME", help="Only this pool. May be repeated.")
    ] = None,
    by_fault: Annotated[bool, Option("--by-fault", help="Instead, show the totals of each fault.")] = False,
    output: Annotated[
        HistoryFormat | None,
        Option("--output", "-o", case_sensitive=False, help="Print as JSON, YAML or CSV."),
    ] = None,
    kubeconfig: Kubeconfig = None,
    contexts: KubeContexts = None,
    all_contexts: AllContexts = False,
    namespace: Namespace = None,
) -> None:
    """Show past incidents, what was or would have been done, and totals."""
    from autoheal.cli import past
    from autoheal.diagnosis.history import Choice
    from autoheal.durations import parse_duration
    from autoheal.records.base import parse_time

    start = None
    if since is not None:
        with flag_value("--since"):
            start = parse_time(since) if "-" in since[1:] else utc_now() - parse_duration(since)
    if by_fault and output is HistoryFormat.CSV:
        raise BadInput("-o csv lists incidents, so it does not go with --by-fault: remove one")
    choice = Choice(start, _names("node", nodes), _names("pool", pools))
    source = _several(kubeconfig, contexts, all_contexts) or _only(kubeconfig, contexts)
    if output is HistoryFormat.CSV:
        past.print_csv(source, namespace, choice)
    else:
        show = past.show_by_fault if by_fault else past.show_history
        show(source, namespace, choice, Format(output) if output else None)


def _names(kind: str, given: list[str] | None) -> set[str]:
    """Take each name by itself, or as `history` prints it, like node/NAME."""
    names = (each.strip() for value in given or () for each in value.split(","))
    return {each.removeprefix(f"{kind}/") for each in names}


def _several(kubeconfig: str | None, contexts: list[str] | None, all_contexts: bool) -> "Clusters | None":
    if all_contexts and contexts:
        raise BadInput("give either --context or --all-contexts")
    if not (all_contexts or len(contexts or ()) > 1):
        return None
    from autoheal.cli.clusters import Clusters

    return Clusters(kubeconfig, contexts or ())


def _only(kubeconfig: str | None, contexts: list[str] | None) -> "Client":
    from autoheal.kube.connect import connect

    return connect(kubeconfig, contexts[0] if contexts else None)


def explain(
    target: Annotated[
        str, Argument(help="A node's name (also a deleted one), pool/NAME, zone/NAME or app/NAMESPACE/NAME.")
    ],
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    namespace: Namespace = None,
) -> None:
    """Say what is wrong with a node, pool, zone or app, and what to do."""
    from autoheal.cli.screen import show
    from autoheal.diagnosis.explain import explain
    from autoheal.diagnosis.snapshot import read_with_details_of, take_snapshot
    from autoheal.diagnosis.text.explain import explanation_text

    chosen = parse_target(
        target if "/" in target else f"node/{target.strip()}", "node", "pool", "zone", "app"
    )
    client = cluster_of(kubeconfig, context, namespace).client
    client.flags = chosen_flags()  # so that the advice also has --namespace
    read = partial(read_with_details_of, chosen.name)
    # An Application can be explained in a cluster that has Argo CD but not autoheal.
    snapshot = take_snapshot(client, namespace, need_records=chosen.kind != "app", read=read)
    show(explain(client, snapshot, chosen), explanation_text, output)


def trace(
    resource: Annotated[
        str | None, Argument(metavar="[KIND/NAME]", help="A live object, like deployment/web or pod/web-0.")
    ] = None,
    namespace: Annotated[
        str | None,
        Option("--namespace", "-n", metavar="NAME", help="The object's namespace. Default: the context's."),
    ] = None,
    commit: Annotated[
        str | None, Option(metavar="SHA", help="Instead, show the resources that this commit touched.")
    ] = None,
    repo: Annotated[
        Path | None, Option(metavar="PATH", help="Read this clone, rather than fetch the repository.")
    ] = None,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Follow an object to its line in Git, or a commit to its objects."""
    from autoheal.cli.screen import show
    from autoheal.diagnosis.applications import list_apps
    from autoheal.diagnosis.snapshot import Gaps
    from autoheal.diagnosis.text.trace import commit_text, origin_text
    from autoheal.diagnosis.tracing.commit import trace_commit
    from autoheal.diagnosis.tracing.git import is_sha, repositories
    from autoheal.diagnosis.tracing.origin import trace_origin
    from autoheal.diagnosis.tracing.owners import find_app, if_near, split_object

    if (resource is None) == (commit is None):
        raise BadInput("give either KIND/NAME, like deployment/web, or --commit SHA")
    if commit is not None and not is_sha(commit.strip()):
        raise BadInput(f"--commit: {commit!r} is not a commit: give 4 or more of its hex digits")
    if resource is not None:
        split_object(resource)
    cluster = cluster_of(kubeconfig, context, None)  # here, -n names the object's namespace, not autoheal's
    with repositories(repo, note) as clones:
        gaps, client = Gaps(), cluster.client
        apps = partial(list_apps, client, Gaps().read("Lease", lambda: cluster.leader), gaps)
        if resource is not None:
            namespace = namespace or client.namespace
            chain, app = find_app(client, resource, namespace, apps(partial(if_near, namespace)), gaps)
            show(trace_origin(chain, app, clones, gaps), origin_text, output)
        elif commit:
            show(trace_commit(commit.strip(), apps(lambda app: app), clones, gaps), commit_text, output)


def ui(
    port: Annotated[int, Option(min=0, max=65535, help="The port on 127.0.0.1. 0 picks a free one.")] = 0,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    namespace: Namespace = None,
) -> None:
    """Serve a read-only timeline of all incidents on localhost."""
    from autoheal.diagnosis.page.server import PageServer

    client = cluster_of(kubeconfig, context, namespace).client
    with PageServer(client, namespace, port) as server, suppress(KeyboardInterrupt):
        print(server.url, flush=True)
        note("Paste that address into a browser. Keep it secret: whoever has it can read the page.")
        note("The page only reads. Ctrl-C ends it.")
        server.serve_forever()
