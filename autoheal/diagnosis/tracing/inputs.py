"""Finds the files that one source of an app is made from, at one commit."""

import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from autoheal.apps.argocd.application import Source
from autoheal.apps.argocd.windows import matches_glob
from autoheal.config.documents import load_yaml
from autoheal.diagnosis.tracing.git import GitError
from autoheal.diagnosis.tracing.manifests import GENERATED, Manifest, read_templates
from autoheal.diagnosis.tracing.tree import Tree, join, manifests_in
from autoheal.errors import BadInput

KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_MANIFEST_ENDINGS = (".yaml", ".yml", ".json")
_LIKELY_ENDINGS = (".yaml", ".yml", ".tpl")
_GENERATORS = {"configMapGenerator": "ConfigMap", "secretGenerator": "Secret"}
_MAX_KUSTOMIZATIONS = 500
_SKIPPED = b"+argocd:skip-file-rendering"
_TEMPLATE = re.compile(r"(^|/)(templates|crds)/(.*/)?[^_/][^/]*\.ya?ml$")
_HELPER = re.compile(
    r"(^|/)templates/(.*/)?_[^/]*$|\.(tpl|tgz)$|(^|/)(Chart\.yaml|Chart\.lock|values\.yaml)$"
)


@dataclass
class Inputs:
    tool: str  # Directory, Kustomize, Helm or Plugin, as Argo CD names them
    entry: str  # the file, or folder, at which rendering starts
    manifests: list[Manifest] = field(default_factory=list)  # with the names that they are rendered under
    shared: list[str] = field(default_factory=list)  # files that may change any of its resources


def read_ahead(tree: Tree, sources: Iterable[Source]) -> None:
    """Read the likely inputs of many sources with one git process, rather than with one for each."""
    folders = {_folder_of(it) for it in sources if it.renders and not _is_plugin(it)}
    # No deeper: a partial clone would fetch each file, although few of those may be inputs.
    folders |= {join(each, "templates") for each in folders if join(each, "Chart.yaml") in tree.ids}
    files = (path for each in folders for path in tree.under(each) if join(posixpath.dirname(path)) == each)
    with suppress(GitError):  # it matters only if the file is needed, and then it is raised again
        tree.read([path for path in files if path.endswith(_LIKELY_ENDINGS)])


def _is_plugin(source: Source) -> bool:
    return source.tool == "Plugin" or "plugin" in source.spec


def _folder_of(source: Source) -> str:
    return join(source.path.lstrip("/"))


def inputs_of(tree: Tree, source: Source, app: str) -> Inputs:
    folder = _folder_of(source)
    inputs = _by_tool(tree, folder, source)
    overrides = (
        join(folder, f".argocd-source{each}.yaml") for each in ("", f"-{app}")
    )  # from an image updater
    inputs.shared = [tree.real(each) for each in (*inputs.shared, *overrides) if each in tree.ids]
    return inputs


def _by_tool(tree: Tree, folder: str, source: Source) -> Inputs:
    kustomization = _kustomization_in(tree, folder)
    if _is_plugin(source):
        return Inputs("Plugin", folder, shared=tree.under(folder))
    if "directory" in source.spec or source.tool == "Directory":
        return _directory(tree, folder, source.spec.get("directory") or {})
    if kustomization and "helm" not in source.spec and source.tool != "Helm":
        inputs = Inputs("Kustomize", kustomization)
        overrides = source.spec.get("kustomize") or {}
        inputs.manifests = _renamed(_kustomize(tree, kustomization, inputs, ()), overrides)
        return inputs
    if join(folder, "Chart.yaml") in tree.ids:
        return _helm(tree, folder, source)
    return _directory(tree, folder, {})


def _directory(tree: Tree, folder: str, options: dict[str, Any]) -> Inputs:
    def is_read(relative: str) -> bool:
        included = matches_glob(relative, options.get("include") or "*")
        deep_enough = bool(options.get("recurse")) or "/" not in relative
        return deep_enough and included and not matches_glob(relative, options.get("exclude") or "")

    files = [path for path in tree.under(folder) if is_read(path.removeprefix(f"{folder}/"))]
    plain = tree.read([path for path in files if path.endswith(_MANIFEST_ENDINGS)])
    manifests = [
        each for path, data in plain.items() if _SKIPPED not in data for each in manifests_in(path, data)
    ]
    return Inputs(
        "Directory", folder, manifests, [path for path in files if path.endswith((".jsonnet", ".libsonnet"))]
    )


def _helm(tree: Tree, folder: str, source: Source) -> Inputs:
    files = [path for chart in (folder, *_local_charts(tree, folder)) for path in tree.under(chart)]
    templates = tree.read([each for each in files if _TEMPLATE.search(each)])
    values = [
        join(folder, each) if not each.startswith("/") else join(each[1:]) for each in source.value_files
    ]
    helpers = [each for each in files if _HELPER.search(each)]
    code = [*templates.values(), *tree.read([each for each in helpers if not each.endswith(".tgz")]).values()]
    # Only rendering could tell which files a template reads. We assume all but manuals and value files.
    is_no_data = re.compile(r"\.md$|(^|/)values[^/]*\.ya?ml$").search
    reads_files = any(b".Files" in each for each in code)
    data = [each for each in files if reads_files and each not in templates and not is_no_data(each)]
    return Inputs(
        "Helm",
        join(folder, "Chart.yaml"),
        [each for path, text in templates.items() for each in read_templates(path, text)],
        [*values, *helpers, *data],
    )


def _local_charts(tree: Tree, folder: str) -> list[str]:
    """List the chart's dependencies that are folders of the same repository."""
    named = _strings(_mapping_in(tree, join(folder, "Chart.yaml")).get("dependencies"))
    return [join(folder, each.removeprefix("file://")) for each in named if each.startswith("file://")]


def _mapping_in(tree: Tree, file: str) -> dict[str, Any]:
    try:
        return next((each for each in load_yaml(tree.content(file), file) if isinstance(each, dict)), {})
    except BadInput:  # then it cannot be rendered either
        return {}


def _kustomization_in(tree: Tree, folder: str) -> str | None:
    return next((path for name in KUSTOMIZATIONS if (path := join(folder, name)) in tree.ids), None)


def _kustomize(tree: Tree, file: str, inputs: Inputs, above: tuple[str, ...]) -> list[Manifest]:
    if file in above or len(inputs.shared) > _MAX_KUSTOMIZATIONS:
        return []
    inputs.shared.append(file)
    kustomization, folder = _mapping_in(tree, file), posixpath.dirname(file)
    parts = [
        join(folder, each)
        for key in ("resources", "bases", "components")
        for each in _strings(kustomization.get(key))
    ]
    plain = tree.read([path for path in parts if path in tree.ids])
    found = [each for path, content in plain.items() for each in manifests_in(path, content)]
    for below in filter(None, (_kustomization_in(tree, path) for path in parts)):
        found += _kustomize(tree, below, inputs, (*above, file))
    # Any other file that it names may matter too: a patch, or a generator's FILE or KEY=FILE.
    named = (join(folder, each.rpartition("=")[2]) for each in _strings(kustomization))
    inputs.shared += [path for path in named if path in tree.ids and tree.real(path) not in plain]
    return _renamed(found + _generated(file, tree.content(file), kustomization), kustomization)


def _generated(file: str, data: bytes, kustomization: dict[str, Any]) -> list[Manifest]:
    text, found = data.decode(errors="replace"), []
    for key, kind in _GENERATORS.items():
        for entry in kustomization[key] if isinstance(kustomization.get(key), list) else ():
            name = str(entry.get("name", "")) if isinstance(entry, dict) else ""
            at = re.search(rf"""{key}:.*?name:\s*["']?{re.escape(name)}(?![\w.-])""", text, re.DOTALL)
            line = 1 + text.count("\n", 0, at.end() if at else 0)
            found.append(
                Manifest(
                    file=file,
                    first_line=line,
                    last_line=line,
                    group="",
                    kind=kind,
                    namespace="",
                    name=name + GENERATED,
                    digest="",
                )
            )
    return found


def _renamed(manifests: list[Manifest], kustomization: dict[str, Any]) -> list[Manifest]:
    prefix, suffix = str(kustomization.get("namePrefix") or ""), str(kustomization.get("nameSuffix") or "")

    def name(each: Manifest) -> str:
        stem, generated, _ = each.name.partition(GENERATED)
        keeps_name = each.kind in ("CustomResourceDefinition", "Namespace", "APIService")
        return each.name if keeps_name else prefix + stem + suffix + generated

    return [
        replace(each, name=name(each), namespace=str(kustomization.get("namespace") or each.namespace))
        for each in manifests
    ]


def _strings(value: object) -> list[str]:
    if isinstance(value, dict | list):
        return [
            text for each in (value.values() if isinstance(value, dict) else value) for text in _strings(each)
        ]
    return [value] if isinstance(value, str) else []
