"""What the type checker cannot see: each call of a driver is timed, and one file sets each phase."""

import ast
import inspect
from pathlib import Path

import pytest

import autoheal
from autoheal.controller.timed_driver import TimedDriver
from autoheal.plugin import Driver
from autoheal.records.progress import Successor


def test_the_timing_wrapper_passes_every_call_on_to_the_driver():
    calls = {name for name, _ in inspect.getmembers(Driver, inspect.isfunction) if not name.startswith("_")}
    assert calls - vars(TimedDriver).keys() == set()


@pytest.mark.parametrize(
    ("package", "files"), [("nodes", {"stage.py", "present.py"}), ("apps", {"rules.py"})]
)
def test_only_one_file_sets_a_phase(package, files):
    setting = {
        file.name
        for file in (Path(autoheal.__file__).parent / package).rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) != "SeenPod"
        if any(keyword.arg == "phase" for keyword in node.keywords)
    }
    assert setting == files  # a node's incident gets its first phase where it is opened


def test_a_misspelled_field_is_not_stored():
    with pytest.raises(AttributeError, match="healthy_sinse"):
        Successor(name="a", uid="1").replace(name="b", healthy_sinse=None)
