"""The Job templates of the chart's examples, as they are shipped."""

from pathlib import Path

import yaml

_EXAMPLES = Path(__file__).parents[2] / "charts/autoheal/examples"
JOBS_NAMESPACE = "autoheal-jobs"
SHIPPED = sorted(each.stem for each in _EXAMPLES.glob("jobs/*.yaml"))


def shipped_namespace():
    return yaml.safe_load((_EXAMPLES / "jobs-namespace.yaml").read_text())


def shipped(name):
    return yaml.safe_load((_EXAMPLES / "jobs" / f"{name}.yaml").read_text())


def pod_spec(template):
    return template["spec"]["jobTemplate"]["spec"]["template"]["spec"]
