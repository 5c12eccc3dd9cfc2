"""Run a real etcd, API server, controller manager and scheduler on loopback."""

import json
import secrets
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import urllib3

from autoheal.errors import Failure
from autoheal.kube.client import Client, Json
from autoheal.kube.resources import CRDS, Resource
from autoheal.sandbox import programs
from autoheal.sandbox.ports import LOOPBACK, reserve_port
from autoheal.sandbox.processes import Process, ProcessGroup, wait_for
from autoheal.sandbox.secret_files import write_secret

NAMESPACES = Resource("v1", "namespaces")
SERVICE_ACCOUNTS = Resource("v1", "serviceaccounts")

# Sockets in the private folder. They are relative, because a socket's path must be short,
# and etcd 3.4 wants a name that looks like HOST:PORT.
_ETCD_SOCKET = "etcd:2379"
_ETCD_PEER_SOCKET = "etcd:2380"

# These are the controllers that nodes, workloads, volumes and RBAC need. The others would only cost CPU.
_CONTROLLERS = (
    "clusterrole-aggregation",
    "daemonset",
    "deployment",
    "disruption",
    "ephemeral-volume",
    "garbage-collector",
    "job",
    "namespace",
    "node-lifecycle",
    "persistentvolume-attach-detach",
    "persistentvolume-binder",
    "persistentvolume-protection",
    "persistentvolumeclaim-protection",
    "pod-garbage-collector",
    "replicaset",
    "serviceaccount",
    "statefulset",
    "taint-eviction",
    "ttl-after-finished",
)


class ControlPlane(ProcessGroup):
    """This runs inside a `with` block. `client`, `token` and `kubeconfig` are an administrator's."""

    address = LOOPBACK  # of the API server
    port = 0  # any free one
    # A pod in a new namespace would have to wait for its ServiceAccount.
    api_server_flags: tuple[str, ...] = ("--disable-admission-plugins=ServiceAccount",)

    def __init__(
        self,
        version: str = programs.KUBERNETES_VERSION,
        *,
        grace_seconds: int = 4,
        controller_manager: bool = True,
        scheduler: bool = True,
    ) -> None:
        super().__init__()
        self.version = version
        self.grace_seconds = grace_seconds  # how long a node may be silent before it is NotReady
        self.token = secrets.token_hex(16)
        self._with_controller_manager = controller_manager
        self._with_scheduler = scheduler

    def _start_all(self) -> None:
        programs.require_extra()
        self.bin = programs.kubernetes(self.version)
        self._prepare()
        self._start_etcd()
        self.start_api_server()
        self.start_components()

    def start_components(self) -> None:
        """Start the scheduler and the controller manager. One that runs already is started again."""
        if self._with_scheduler:
            # A pod whose claim is bound just as it is found unschedulable could otherwise wait five minutes.
            self._start_component("kube-scheduler", "--pod-max-in-unschedulable-pods-duration=5s")
        if self._with_controller_manager:
            self.start_controller_manager()

    def start_api_server(self) -> None:
        """Start the API server, always on the same port and with the same data."""
        server = self._start(
            "kube-apiserver",
            f"--etcd-servers=unix://{_ETCD_SOCKET}",
            f"--bind-address={self.address}",
            f"--advertise-address={self.address}",
            f"--secure-port={self.port}",
            f"--tls-cert-file={self.ca_file}",
            "--tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv",
            "--anonymous-auth=false",
            "--authorization-mode=RBAC",
            "--allow-privileged",  # a Job's template may be, and no container runs here
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=server.key",
            "--service-account-signing-key-file=server.key",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--endpoint-reconciler-type=none",
            "--enable-priority-and-fairness=false",
            "--profiling=false",
            *self.api_server_flags,
        )
        server.wait_until(self._api_server_ready)

    def stop_api_server(self) -> None:
        self.processes.pop("kube-apiserver").kill()

    def start_controller_manager(self, *flags: str) -> Process:
        """Start the controller manager. Given flags, use only those, and do not wait until it is ready."""
        if flags:
            return self._start_component("kube-controller-manager", *flags)
        manager = self._start_component(
            "kube-controller-manager",
            "--controllers=" + ",".join(f"{name}-controller" for name in _CONTROLLERS),
            "--node-monitor-period=500ms",
            f"--node-monitor-grace-period={self.grace_seconds}s",
            "--node-eviction-rate=10",
            f"--flex-volume-plugin-dir={self.folder / 'volume-plugins'}",  # or it creates one in /usr
            "--kube-api-qps=200",
            "--kube-api-burst=200",
        )
        manager.wait_until(lambda: self.client.find(SERVICE_ACCOUNTS.path("default", "default")))
        return manager

    def client_for(self, token: str) -> Client:
        # Not `connect`, which would send loopback traffic to the user's proxy.
        return Client(
            server=self.url,
            namespace="default",
            pool=urllib3.PoolManager(maxsize=16, ca_certs=str(self.ca_file)),
            credentials=lambda: {"Authorization": f"Bearer {token}"},
        )

    def kubeconfig_for(self, token: str, namespace: str = "default", server: str = "") -> Path:
        return self._write_kubeconfig(f"kubeconfig-{secrets.token_hex(4)}", token, namespace, server)

    def service_account_token(self, name: str, namespace: str = "default") -> str:
        path = SERVICE_ACCOUNTS.path(name, namespace, "token")
        return str(self.client.create(path, {"spec": {"expirationSeconds": 86400}})["status"]["token"])

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        """Run kubectl and return its output. Raise if it fails."""
        flags = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'kubectl-cache'}"]
        done = subprocess.run(
            [self.bin / "kubectl", *flags, *arguments], input=stdin, capture_output=True, text=True
        )
        if done.returncode:
            raise Failure(f"kubectl {' '.join(arguments)} failed: {done.stderr.strip()}")
        return done.stdout

    def ensure(self, path: str, body: Json) -> None:
        """Create the object in this collection, unless it exists."""
        if not self.client.find(f"{path}/{body['metadata']['name']}"):
            self.client.create(path, body)

    def ensure_namespace(self, name: str) -> None:
        self.ensure(NAMESPACES.path(), {"metadata": {"name": name}})

    def install_crds(self, definitions: Iterable[Json]) -> None:
        """Create the missing CRDs, and wait until all are served."""
        definitions = list(definitions)
        for definition in definitions:
            self.ensure(CRDS.path(), definition)
        wait_for(lambda: all(map(self._established, definitions)), "the CRDs to be established")
        shutil.rmtree(self.folder / "kubectl-cache", ignore_errors=True)  # its list of kinds is now old

    def _established(self, definition: Json) -> bool:
        status = self.client.get(CRDS.path(definition["metadata"]["name"]))["status"]
        return any(c["type"] == "Established" and c["status"] == "True" for c in status["conditions"] or ())

    def _prepare(self) -> None:
        self.port = self.port or reserve_port()
        self.url = f"https://{self.address}:{self.port}"
        self.ca_file = self.folder / "server.crt"
        write_self_signed(self.ca_file, self.folder / "server.key", self.address)
        write_secret(self.folder / "tokens.csv", f"{self.token},admin,admin,system:masters\n")
        self.kubeconfig = self._write_kubeconfig("kubeconfig", self.token, "default", self.url)
        self.client = self.client_for(self.token)

    def _write_kubeconfig(self, name: str, token: str, namespace: str, server: str) -> Path:
        cluster = {"server": server or self.url, "certificate-authority": str(self.ca_file)}
        context = {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": context}],
            "current-context": "sandbox",
        }
        return write_secret(self.folder / name, json.dumps(content))

    def _start_etcd(self) -> None:
        url, peer_url = f"unix://{_ETCD_SOCKET}", f"unix://{_ETCD_PEER_SOCKET}"
        etcd = self._start(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
        )
        etcd.wait_until((self.folder / _ETCD_SOCKET).is_socket)

    def _api_server_ready(self) -> bool:
        headers = {"Authorization": f"Bearer {self.token}"}
        with urllib3.PoolManager(ca_certs=str(self.ca_file), retries=False, timeout=5) as pool:
            try:
                ready = pool.request("GET", f"{self.url}/readyz", headers=headers).status == 200
            except urllib3.exceptions.HTTPError:
                return False
        needed = ("default", "kube-node-lease")
        return ready and all(self.client.find(NAMESPACES.path(name)) for name in needed)

    def _start_component(self, name: str, *flags: str) -> Process:
        return self._start(
            name, f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0", *flags
        )

    def _start(self, name: str, *flags: str) -> Process:
        if name in self.processes:
            self.processes[name].kill()
        process = Process([self.bin / name, *flags], self.folder / f"{name}.log", _ENVIRONMENT)
        self.processes[name] = process
        return process


def write_self_signed(certificate_file: Path, key_file: Path, address: str = LOOPBACK) -> None:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=autoheal-sandbox")
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))]), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    certificate_file.write_bytes(certificate.public_bytes(Encoding.PEM))
    private = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    write_secret(key_file, private.decode())


# Inside a pod, these would lead a component to the surrounding cluster.
_ENVIRONMENT: Mapping[str, None] = dict.fromkeys(["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"])
