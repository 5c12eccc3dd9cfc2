"""One lab for all the tests. Each test starts when it has settled."""

from contextlib import ExitStack

import pytest

from tests.lab import network
from tests.lab.cluster import Cluster
from tests.lab.control_plane import LabControlPlane
from tests.lab.guests import MOST_GUESTS, Guest
from tests.lab.hypervisor import Hypervisor
from tests.lab.provider import Provider
from tests.lab.registry import Registry
from tests.telemetry.inbox import Inbox


@pytest.fixture(scope="session")
def lab(request):
    """Two guests that are Ready nodes, with nothing installed."""
    network.create()
    guests = [Guest(number) for number in range(1, MOST_GUESTS + 1)]
    with ExitStack() as stack:
        plane = stack.enter_context(LabControlPlane(guests))
        machines = stack.enter_context(Hypervisor(plane))
        stack.callback(Registry(network.HOST, network.REGISTRY_PORT).stop)
        provider = Provider(machines, guests)
        stack.callback(provider.stop)
        inbox = Inbox(plane.folder / "notification-url", network.HOST)
        stack.callback(inbox.shutdown)
        cluster = Cluster(plane, machines, provider, inbox)
        try:
            cluster.prepare()
        except Exception:
            cluster.print_evidence()
            raise
        yield cluster
        if request.session.testsfailed:  # the run ends at the first failure
            cluster.print_evidence()
