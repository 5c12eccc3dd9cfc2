"""The last release's values files and recipes, with this version's chart and controller."""

import re

import yaml

from autoheal.config.model import Config
from autoheal.kube.driver_client import driver_context
from autoheal.nodes.effects.drivers import load_drivers
from tests.chart.helm import WEBHOOK, config_text, helm, render

# The pods carry their config themselves, and the ClusterRole covers the kubelets' Leases.
NO_LONGER_MADE = {
    ("ConfigMap", "autoheal"),
    ("Role", "autoheal-node-leases"),
    ("RoleBinding", "autoheal-node-leases"),
}


def config_of(objects):
    return Config.model_validate(yaml.safe_load(config_text(objects)))


def names(objects):
    return {(each["kind"], each["metadata"]["name"]) for each in objects}


def test_the_defaults_and_each_example_still_install_the_same(old):
    chart = old.source / "charts/autoheal"
    examples = list(chart.glob("examples/values-*.yaml"))
    assert examples
    application = yaml.safe_load((chart / "examples/argocd-application.yaml").read_text())
    inline = application["spec"]["source"]["helm"]["valuesObject"]
    for file in [chart / "values.yaml", *examples]:
        text = helm("template", "autoheal", chart, f"--values={file}", values=inline)
        before, now = list(filter(None, yaml.safe_load_all(text))), render(inline, f"--values={file}")
        assert names(before) - names(now) <= NO_LONGER_MADE, file.name
        assert config_of(before) == config_of(now), file.name
        load_drivers(config_of(now).providers, driver_context(None))  # which checks their settings


def test_each_config_that_its_manual_prints_still_installs(old):
    for page in ("config.md", "fencing.md", "recipes.md"):
        printed = re.findall(r"```yaml\n(.*?)```", (old.source / "docs" / page).read_text(), re.DOTALL)
        assert printed, page
        for text in printed:
            files = re.findall(r"File: (/[\w/.-]+)", text)
            values = {"config": {"providers": [WEBHOOK], **yaml.safe_load(text)}, "unmountedPaths": files}
            before = helm("template", "autoheal", old.source / "charts/autoheal", values=values)
            assert config_of(list(filter(None, yaml.safe_load_all(before)))) == config_of(render(values)), (
                text
            )
