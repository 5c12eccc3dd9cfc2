import json
import re
import sys
import threading
from contextlib import ExitStack

import pytest

from autoheal.clock import utc_now
from autoheal.diagnosis.page.server import PageServer
from autoheal.kube.connect import connect
from autoheal.sandbox.git import Repository
from autoheal.sandbox.processes import Process
from tests.diagnosis.browser import Browser
from tests.diagnosis.story import Story


@pytest.fixture
def ask(cluster, run_cli):
    """Runs a command that must succeed. Returns its text, or with `data=True` its JSON."""

    def run(*arguments, data=False, kubeconfig=None):
        flags = ["--kubeconfig", kubeconfig or cluster.kubeconfig, *(["-o", "json"] if data else [])]
        done = run_cli(*arguments, *flags)
        assert done.returncode == 0, done.stderr
        print(f"$ autoheal {' '.join(map(str, arguments))}\n{done.stdout}")
        return json.loads(done.stdout) if data else done.stdout

    return run


@pytest.fixture
def story():
    """It ends now."""
    return Story(utc_now().replace(microsecond=0))


@pytest.fixture
def start(cluster, tmp_path):
    """Runs a command in `tmp_path` until the test ends. With `env`, the test says where the cluster is."""
    started = []

    def run(*arguments, env=None):
        command = [sys.executable, "-m", "autoheal", *arguments]
        env = env or {"KUBECONFIG": str(cluster.kubeconfig)}
        started.append(Process(command, tmp_path / f"{len(started)}.log", env))
        return started[-1]

    yield run
    for process in started:
        process.kill()


@pytest.fixture
def serve_page(start, wait_for):
    """Starts `autoheal ui`, and returns its address."""

    def run(*flags, env=None):
        process = start("ui", *flags, env=env)
        return wait_for(lambda: process.check_alive() or re.search(r"http://\S+/\n", process.log))[0].strip()

    return run


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    running = Browser(tmp_path_factory.mktemp("chromium"))
    yield running
    running.close()


@pytest.fixture
def browser(chromium):
    """No test may end with an error in a script."""
    yield chromium
    chromium.leave()
    assert not chromium.script_errors()


@pytest.fixture
def open_page(cluster, browser):
    """Serves the page from this process, which starts sooner than `autoheal ui`, and opens it."""
    with ExitStack() as stack:

        def run(view="", *, kubeconfig=cluster.kubeconfig, **options):
            server = stack.enter_context(PageServer(connect(str(kubeconfig)), None, 0))
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            stack.callback(server.shutdown)
            browser.open(server.url + view, **options)
            return server.url

        yield run


@pytest.fixture
def git(tmp_path):
    return Repository(tmp_path / "shop")
