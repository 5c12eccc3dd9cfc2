import sys

import pytest

from autoheal.config.model import Provider
from autoheal.errors import BadInput
from autoheal.kube.driver_client import driver_context
from autoheal.nodes.effects.drivers import load_drivers
from tests.support.drivers import load


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a distribution with one driver on the path."""

    def write(name, source):
        (tmp_path / "acme_driver.py").write_text(source)
        info = tmp_path / "acme-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[autoheal.providers]\n{name} = acme_driver:Acme\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield write
    sys.modules.pop("acme_driver", None)


def test_drivers_keep_their_order_and_go_by_their_labels(dead_url):
    providers = [Provider(driver="webhook", name=name, settings={"url": dead_url}) for name in ("z", "", "a")]
    assert list(load_drivers(providers, driver_context(None))) == ["z", "webhook", "a"]


def test_an_unknown_driver_is_answered_with_the_installed_names():
    with pytest.raises(BadInput, match=r"no driver is named 'AWS'; those installed are aws, azure, "):
        load("AWS")


def test_a_missing_extra_is_answered_with_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    for name in ("autoheal_providers.aws", "autoheal_providers._aws_client"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    with pytest.raises(BadInput, match=r"needs boto3: .* `pip install '\.\[aws\]'`"):
        load("aws", region="eu-west-1")


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("acme", "import acme_sdk", "failed to import: ModuleNotFoundError: No module named 'acme_sdk'"),
        ("acme", "def broken(:", "failed to import: SyntaxError"),
        ("acme", "class Acme: pass", "is not a subclass of autoheal.plugin.Driver"),
        ("kind", "", "are both installed as 'kind'"),
        (
            "acme",
            "from autoheal.plugin import Driver\n"
            "class Acme(Driver):\n def __init__(*_): raise OSError('no key')",
            "the acme driver cannot start: no key",
        ),
    ],
)
def test_a_broken_plugin_gives_one_clear_message(install, name, source, message):
    install(name, source)
    with pytest.raises(BadInput, match=message):
        load(name)


def test_a_broken_plugin_does_not_disturb_the_other_drivers(install, dead_url):
    install("acme", "raise RuntimeError")
    assert load("webhook", url=dead_url).settings.url == dead_url


def test_wrong_settings_are_named_by_their_path_and_never_quoted():
    with pytest.raises(BadInput) as raised:
        load("webhook", url="user:secret@host", token_file="secret", timeout="0s", caFile="/no/such/file")
    assert str(raised.value).splitlines() == [
        "providers[0].settings.url: not a URL: write it like https://HOST or http://HOST:PORT/PATH",
        "providers[0].settings.caFile: no file at /no/such/file",
        "providers[0].settings.timeout: must be above 0s",
        "providers[0].settings.token_file: unknown key: remove it, or correct its spelling",
    ]
