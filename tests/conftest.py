"""Fixtures that all tests share."""

import gc
import os
import signal
import socket
import ssl
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest
from hypothesis import HealthCheck, settings

from autoheal.operations.rbac import Permission
from autoheal.records.crds import KINDS, definitions
from autoheal.sandbox import processes, programs
from autoheal.sandbox.control_plane import ControlPlane, write_self_signed
from autoheal.sandbox.controller_process import ControllerProcess, sandbox_config
from autoheal.sandbox.fleet import Fleet
from autoheal.sandbox.ports import LOOPBACK
from tests.support.argo import ArgoWithApplicationSets
from tests.support.cleaning import empty
from tests.support.cluster import kubeconfig_with
from tests.support.commands import ForkedController, run_autoheal
from tests.support.drivers import JsonServer
from tests.support.seen import Seen
from tests.telemetry.inbox import Inbox

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

INHERITED = (
    *("KUBECONFIG", "KUBERNETES_", "ARGOCD_", "XDG_CONFIG_HOME"),
    *("AWS_", "SCW_", "HCLOUD_", "GOOGLE_", "GCE_", "CLOUDSDK_", "AZURE_"),
)
SLOW_FIXTURES = {"control_plane", "run_cli"}
# Each takes a minute or more, so it must not be the last to start.
LONGEST_FILES = (
    "tests/sandbox/test_commands.py",
    "tests/chart/test_install.py",
    "tests/chart/test_replicas.py",
    "tests/controller/test_slow_api.py",
    "tests/controller/test_failover.py",
)
USUAL_SECONDS = {"argo": 20, "start_controller": 8, "search": 3, "control_plane": 1}  # of a test that uses it
CONTROLLERS = pytest.StashKey[list]()


def pytest_configure():
    os.environ["NO_GCE_CHECK"] = "true"  # no look-up of the metadata server; it is read at import
    # Many images set this. Each of the hundreds of processes that the tests start would compile autoheal.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    gc.set_threshold(100_000)  # by default, collecting takes a tenth of this process's time
    os.environ.setdefault("GOGC", "400")  # the same for Helm, kubectl and the servers, where it is a quarter
    # A background job or nohup ignores these, and so would each child. A handler is not inherited.
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.slow)
    yield  # -m selects here
    _put_long_files_first(items)


def _put_long_files_first(items):
    """Files that wait for servers go first, and those that only compute keep the cores busy at the end."""
    weights = Counter()
    for item in items:
        fixtures = getattr(item, "fixturenames", ())
        weights[item.path] += sum(seconds for name, seconds in USUAL_SECONDS.items() if name in fixtures)
        weights[item.path] += 1000 * item.nodeid.startswith(LONGEST_FILES)
    items.sort(key=lambda item: -weights[item.path])


def pytest_collection_finish():
    gc.freeze()  # what has been imported stays, so no collection needs to look at it


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for controller in item.stash.get(CONTROLLERS, []):
            report.sections.append((f"Log of controller {controller.pid}", controller.log))
    return report


@pytest.fixture(scope="session", autouse=True)
def _no_inherited_credentials(tmp_path_factory):
    """No test may find the developer's cluster or cloud account, by a variable or by a file in HOME."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(INHERITED)]:
            patch.delenv(name)
        patch.setenv("XDG_CACHE_HOME", str(programs.cache_folder().parent))
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AZURE_TOKEN_CREDENTIALS", "WorkloadIdentityCredential")  # never the managed identity
        for name in ("NO_PROXY", "no_proxy"):
            patch.setenv(name, ",".join(filter(None, ["127.0.0.1,localhost", os.environ.get(name)])))
        yield


@pytest.fixture(scope="session")
def control_plane():
    """One for each pytest-xdist worker. Tests ask for `cluster`."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def cluster(control_plane):
    """The control plane with autoheal's CRDs, and no node, workload, Lease, Event or record."""
    if not empty(control_plane).issuperset(kind.plural for kind in KINDS):
        control_plane.install_crds(definitions())
    return control_plane


@pytest.fixture
def api_outage(cluster):
    """Inside `with api_outage():` the API server is stopped."""

    @contextmanager
    def outage():
        cluster.stop_api_server()
        try:
            yield
        finally:
            cluster.start_api_server()

    yield outage
    # After an outage they wait up to a minute before they watch again, which would delay the next test.
    cluster.start_components()


@pytest.fixture(scope="session")
def argo(control_plane):
    """A real Argo CD, from its first use to the session's end. `cluster` removes the last test's apps."""
    with ArgoWithApplicationSets(control_plane) as running:
        yield running


@pytest.fixture
def fleet(cluster):
    """Simulated machines: none until the test adds some."""
    with Fleet(cluster) as machines:
        yield machines


@pytest.fixture
def start_controller(request, cluster, fleet):
    """Runs `autoheal run` on the sandbox's config, with the given keys merged in, until the test ends.

    start_controller({"dryRun": True, "nodes": {"rebootAfter": "2s"}}, wait=False, kubeconfig=file)
    """
    started = request.node.stash.setdefault(CONTROLLERS, [])

    def start(config=None, *, wait=True, fresh=False, **options):
        kind = ControllerProcess if fresh else ForkedController
        controller = kind(cluster, sandbox_config(fleet.url, **(config or {})), **options)
        started.append(controller)
        if wait:
            controller.wait_ready()
        return controller

    yield start
    for controller in started:
        controller.kill()


@pytest.fixture(scope="session")
def wait_for():
    """wait_for(probe, "what", timeout=60) returns the probe's first true result."""
    return processes.wait_for


@pytest.fixture(scope="session")
def run_cli():
    """Runs `autoheal ARGUMENTS` and returns its CompletedProcess. No run may end in a traceback."""

    def run(*arguments, stdin="", env=None, timeout=120, fresh=False):
        env = {name: str(value) for name, value in (env or {}).items()}
        done = run_autoheal([*map(str, arguments)], stdin, env, timeout, fresh=fresh)
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def seen(cluster):
    return Seen(cluster)


@pytest.fixture
def kubeconfig_with_verbs(cluster):
    """Makes the kubeconfig of a ServiceAccount that has these verbs on everything."""
    return lambda *verbs: kubeconfig_with(
        cluster, [Permission(group="*", resource="*", verb=it) for it in verbs]
    )


@pytest.fixture
def autoheal(cluster, run_cli):
    return lambda *arguments, **options: run_cli(
        *arguments, env={"KUBECONFIG": cluster.kubeconfig}, **options
    )


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda answer, tls=None: stack.enter_context(JsonServer(answer, tls))


@pytest.fixture
def dead_url():
    """A port of our own on which nothing listens."""
    with socket.socket() as held:
        held.bind((LOOPBACK, 0))
        yield f"http://{LOOPBACK}:{held.getsockname()[1]}"


@pytest.fixture
def tls(tmp_path):
    """A server's TLS context, and the file that makes a client trust it."""
    write_self_signed(tmp_path / "ca.crt", tmp_path / "server.key")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.crt", tmp_path / "server.key")
    return context, str(tmp_path / "ca.crt")


@pytest.fixture
def new_inbox(tmp_path):
    made = []

    def new():
        made.append(Inbox(tmp_path / f"url-{len(made)}"))
        return made[-1]

    yield new
    for inbox in made:
        inbox.closing.set()
        inbox.shutdown()
        inbox.server_close()
