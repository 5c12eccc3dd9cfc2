"""`--config` also takes a values file of the chart."""

import pytest
import yaml

from autoheal.config.helm_values import CHART_KEYS
from autoheal.config.load import load_config
from autoheal.config.model import Config
from autoheal.errors import BadInput
from tests.chart.helm import CHART, config_text, render


def test_every_value_of_the_chart_is_known():
    assert yaml.safe_load((CHART / "values.yaml").read_text()).keys() == CHART_KEYS


@pytest.mark.slow
@pytest.mark.parametrize("file", [CHART / "values.yaml", *sorted(CHART.glob("examples/values-*"))], ids=str)
def test_a_values_file_gives_the_config_that_the_chart_would(file):
    rendered = yaml.safe_load(config_text(render(None, f"--values={file}")))
    assert load_config(file).model_dump() == Config.model_validate(rendered).model_dump()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("config: {nodes: {rebootAfter: 15}}", "config.nodes.rebootAfter: 15 has no unit"),
        ("config: {}\nnodes: {rebootAfter: 5m}", "nodes: is not a value of the chart: move it under config"),
        ("replicaCount: 2\nconfg: {dryRun: true}", "confg: unknown key: did you mean config?"),
        ("config: {enabled: false}", "set the top-level value `enabled`"),
        ("config: [dryRun]", "config: must be a mapping"),
        ("config: {}\nenabled: 'false'", "enabled: must be true or false"),
    ],
)
def test_no_part_of_a_values_file_is_silently_ignored(tmp_path, content, words):
    (tmp_path / "values.yaml").write_text(content)
    with pytest.raises(BadInput) as raised:
        load_config(tmp_path / "values.yaml")
    assert words in str(raised.value)
