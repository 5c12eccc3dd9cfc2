"""Builds the data for `autoheal trace --commit SHA`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from autoheal.apps.argocd.application import Application, Ref, Source, listed
from autoheal.diagnosis.snapshot import Gaps
from autoheal.diagnosis.tracing.git import Commit, GitError, Repositories, Repository
from autoheal.diagnosis.tracing.inputs import Inputs, inputs_of, read_ahead
from autoheal.diagnosis.tracing.manifests import GENERATED, TEMPLATED, Manifest, candidates
from autoheal.diagnosis.tracing.tree import Tree, join
from autoheal.diagnosis.views import Unread, View
from autoheal.errors import Failure

MAX_FETCHED = 5


class Touched(View):
    app: str
    resource: str
    change: str
    """Added, Changed, Removed, or Maybe where only rendering could tell."""
    file: str
    line: int | None
    deployed: bool | None
    """Whether the commit last synced includes this one."""
    sync: str | None
    app_health: str | None


class CommitTrace(View):
    commit: Commit
    repository: str | None
    resources: tuple[Touched, ...]
    unread: tuple[Unread, ...]


@dataclass(frozen=True)
class _Change:
    before: Tree
    after: Tree
    files: set[str]
    is_in: Callable[[str], bool | None]  # whether a revision includes it, if the repository can tell


def trace_commit(
    sha: str, apps: Sequence[Application], repositories: Repositories, gaps: Gaps
) -> CommitTrace:
    repository, urls = _find_repository(sha, apps, repositories, gaps)
    commit = repository.require(sha)
    before, after = Tree(repository, repository.first_parent(commit.sha)), Tree(repository, commit.sha)
    files = {path for path, _ in before.ids.items() ^ after.ids.items()}

    @cache  # a change to a shared base touches thousands of apps, which are at a few commits
    def is_in(synced_revision: str) -> bool | None:
        if last := repository.find(synced_revision):
            return repository.contains(last, commit.sha)
        return None if synced_revision else False

    used = [(app, source) for app in apps for source in app.sources if _normalized(source.url) in urls]
    for tree in (before, after):
        read_ahead(tree, (source for _, source in used))
    change = _Change(before, after, files, is_in)
    found = [each for app, source in used for each in _touched(change, app, source)]
    # Where several findings name one resource, the most exact one is kept.
    touched = {
        (each.app, each.resource): each
        for each in sorted(found, key=lambda each: (each.change != "Maybe", each.line is not None))
    }
    url = next((source.url for _, source in used), None)
    resources = tuple(touched[key] for key in sorted(touched))
    return CommitTrace(commit=commit, repository=url, resources=resources, unread=gaps.unread)


def _normalized(url: str) -> str:
    return url.lower().rstrip("/").removesuffix(".git")


def _find_repository(
    sha: str, apps: Sequence[Application], repositories: Repositories, gaps: Gaps
) -> tuple[Repository, set[str]]:
    """Find the repository that has the commit, and the URLs by which apps refer to it."""
    known: dict[str, set[str]] = {}  # the commits that Argo CD has seen at each URL
    for app in apps:
        for index, source in enumerate(app.sources):
            past = [each for entry in app.history for each in listed(entry, "revision")[index : index + 1]]
            if source.in_git:
                known.setdefault(source.url, set()).update([source.revision, source.synced_revision, *past])
    repository = repositories.own or _fetch_one_with(sha, known, repositories, gaps)
    if not repository.find(sha):
        raise Failure(f"the clone has no commit {sha}, or several with that prefix: run `git fetch` there")
    # One repository goes by several URLs, so it is recognized by its commits.
    urls = {
        _normalized(url) for url, shas in known.items() if url == repository.url or repository.has_any(shas)
    }
    return repository, urls


def _fetch_one_with(
    sha: str, known: dict[str, set[str]], repositories: Repositories, gaps: Gaps
) -> Repository:
    likely = [url for url, shas in known.items() if any(each.startswith(sha.lower()) for each in shas)]
    urls = likely or list(known)
    if len(urls) > MAX_FETCHED:
        raise Failure(
            f"commit {sha} may be in any of {len(urls)} repositories: pass --repo with a clone of its own"
        )
    for url in urls:
        try:
            if repositories.at(url).find(sha):
                return repositories.at(url)
        except GitError as error:
            gaps.note(url, str(error))
    unread = "".join(f"; {each.message}" for each in gaps.unread)
    raise Failure(f"no repository that an Application deploys from has a commit {sha}{unread}")


def _touched(change: _Change, app: Application, source: Source) -> Iterator[Touched]:
    shared, declared = _shared_value_files(app, source), []
    if source.renders:
        before, after = (inputs_of(tree, source, app.name) for tree in (change.before, change.after))
        shared += [*after.shared, *before.shared]
        declared = list(_declared(app, before, after))
    changed = next((path for path in shared if path in change.files), None)
    if not (changed or declared):
        return
    deployed = change.is_in(source.synced_revision)

    def touched(ref: Ref, how: str, file: str, line: int | None) -> Touched:
        sync = app.resources.get(ref, {}).get("status")
        return Touched(
            app=app.target,
            resource=str(ref),
            change=how,
            file=file,
            line=line,
            deployed=deployed,
            sync=sync,
            app_health=app.health or None,
        )

    if changed:
        yield from (touched(ref, "Maybe", changed, None) for ref in app.resources)
    for ref, how, manifest in declared:
        yield touched(ref, how, manifest.file, None if how == "Removed" else manifest.first_line)


def _shared_value_files(app: Application, source: Source) -> list[str]:
    prefix = f"${source.spec.get('ref')}/"
    named = (each for other in app.sources for each in other.value_files)
    return [join(each.removeprefix(prefix)) for each in named if each.startswith(prefix)]


def _declared(app: Application, before: Inputs, after: Inputs) -> Iterator[tuple[Ref, str, Manifest]]:
    if before.manifests == after.manifests:  # as for most apps of a repository
        return
    namespace = app.default_namespace
    old, new = _by_identity(before, namespace), _by_identity(after, namespace)
    made_before, made_after = _made(before, app, namespace), _made(after, app, namespace)
    for key, manifest in (old | new).items():
        how = "Added" if key not in old else "Removed" if key not in new else "Changed"
        if how == "Changed" and old[key].digest == manifest.digest:
            continue
        live = (made_before if how == "Removed" else made_after).get(manifest, {})
        for ref, alone in live.items():
            yield ref, how if alone or after.tool == "Directory" else "Maybe", manifest
        if not live:  # pruned since, or not deployed yet
            name = manifest.name.replace(GENERATED, "").replace(TEMPLATED, "*")
            yield Ref(manifest.group or "", manifest.kind, manifest.namespace, name), how, manifest


def _made(inputs: Inputs, app: Application, namespace: str) -> dict[Manifest, dict[Ref, bool]]:
    """Map each manifest to the resources that it fits, and to whether no other manifest fits them."""
    made: dict[Manifest, dict[Ref, bool]] = defaultdict(dict)
    for ref, found in candidates(inputs.manifests, app.resources, namespace).items():
        for manifest in found:
            made[manifest][ref] = len(found) == 1
    return made


def _by_identity(inputs: Inputs, namespace: str) -> dict[object, Manifest]:
    found: dict[object, Manifest] = {}
    alike: Counter[object] = Counter()
    for each in inputs.manifests:
        key: object = (each.group, each.kind, each.namespace or namespace, each.name)
        if TEMPLATED in each.name:  # then only its place tells it from another
            alike[key, each.file] += 1
            key = (key, each.file, alike[key, each.file])
        found[key] = each
    return found
