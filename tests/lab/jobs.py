"""The chart's Job templates in the lab. Only their images and the settings of burn-in differ."""

import socket
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from autoheal.kube.resources import CRON_JOBS
from autoheal.sandbox.control_plane import NAMESPACES
from tests.lab import images
from tests.lab.network import HOST, REPOSITORY
from tests.support.job_templates import JOBS_NAMESPACE, SHIPPED, pod_spec, shipped, shipped_namespace

TEST_PORT = 5141
SETTINGS = {"SERVICE_HOST": HOST, "SERVICE_PORT": str(TEST_PORT), "MEGABYTES": "4"}


def apply_templates(plane):
    plane.client.create(NAMESPACES.path(), shipped_namespace())
    for template in map(shipped, SHIPPED):
        (container,) = pod_spec(template)["containers"]
        tag = images.BUSYBOX if container["image"].startswith("busybox") else images.CURRENT
        container["image"] = f"{REPOSITORY}:{tag}"
        for variable in container.get("env", ()):
            variable["value"] = SETTINGS[variable["name"]]
        plane.client.create(CRON_JOBS.path(namespace=JOBS_NAMESPACE), template)


def allow_ssh(client, guest):
    key = Ed25519PrivateKey.generate()
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    files = {
        "key": key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode(),
        "known_hosts": guest.start_ssh(public),
    }
    secret = {"metadata": {"name": "node-ssh"}, "stringData": files}
    client.create(f"/api/v1/namespaces/{JOBS_NAMESPACE}/secrets", secret)


@contextmanager
def held_test(timeout):
    """Keep burn-in in its network check. Yield a function that waits for it, and returns its address."""
    with socket.create_server((HOST, TEST_PORT)) as server, ExitStack() as connections:
        server.settimeout(timeout)

        def accept():
            connection, (address, _) = server.accept()
            connections.enter_context(connection)
            return ip_address(address)

        yield accept


def log(plane, run):
    return plane.kubectl("logs", f"--namespace={run.namespace}", f"job/{run.name}")


def node_of(plane, run):
    flags = f"--namespace={run.namespace}", f"--selector=batch.kubernetes.io/job-name={run.name}"
    return plane.kubectl("get", "pods", *flags, "--output=jsonpath={.items[*].spec.nodeName}").strip()
