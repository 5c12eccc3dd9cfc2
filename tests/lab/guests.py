"""A guest: its names and addresses, the files that make it a node, and the faults that tests give it."""

import json
import re
import secrets
import socket
from dataclasses import dataclass, field

from autoheal.sandbox.cloud import POOL_LABEL
from tests.lab.network import SUBNET

SHELL_PORT = 23
MOST_GUESTS = 6  # the API server and the redfish driver must know them all from the start
# The chart's Job templates call these, and a guest has none. Its init starts again what has ended.
STAND_INS = {
    "usr/bin/sudo": '#!/bin/sh\nexec "$@"\n',
    "usr/bin/journalctl": "#!/bin/sh\nexec tail /var/log/kubelet.log\n",
    "usr/bin/systemctl": """#!/bin/sh
action=$1; shift
for unit; do
    [ "$action" = restart ] || touch "/run/$unit.stopped"
    [ ! -e "/run/$unit.pid" ] || { pid=$(cat "/run/$unit.pid"); rm "/run/$unit.pid"; kill "$pid"; }
    [ "$action" = stop ] || rm -f "/run/$unit.stopped"
done
""",
}


@dataclass
class Guest:
    number: int
    token: str = field(default_factory=secrets.token_hex, repr=False)

    def __post_init__(self):
        self.name = f"node-{self.number}"
        self.uuid = f"00000000-0000-4000-8000-{self.number:012}"
        self.provider_id = f"lab://{self.uuid}"
        self.tap = f"tap{self.number}"
        self.mac = f"52:54:00:00:00:{self.number:02x}"
        self.address = f"10.96.0.{10 + self.number}"
        self.pod_subnet = f"10.244.{self.number}.0/24"

    def files(self, plane):
        """Return the texts of its own files, by path."""
        kubeconfig = plane.kubeconfig_for(self.token).read_text()
        flags = f"--node-ip={self.address} --provider-id={self.provider_id} --node-labels={POOL_LABEL}=lab"
        ipam = {
            "type": "host-local",
            "subnet": self.pod_subnet,
            "dataDir": "/run/ipam",
            "routes": [{"dst": SUBNET}],
        }
        bridge = {"type": "bridge", "isGateway": True, "ipam": ipam}
        others = (Guest(number) for number in range(1, MOST_GUESTS + 1) if number != self.number)
        return STAND_INS | {
            "etc/rc.local": (
                f"hostname {self.name}\nip address add {self.address}/24 dev eth0\nip link set eth0 up\n"
                + "".join(f"ip route add {it.pod_subnet} via {it.address}\n" for it in others)
            ),
            "etc/machine-id": self.uuid.replace("-", ""),
            "etc/cni/net.d/lab.conflist": json.dumps(
                {"cniVersion": "1.0.0", "name": "lab", "plugins": [bridge]}
            ),
            "etc/kubernetes/kubeconfig": kubeconfig.replace(str(plane.ca_file), "server.crt"),
            "etc/kubernetes/kubelet-flags": flags,
            "etc/kubernetes/server.crt": plane.ca_file.read_text(),
            "etc/kubernetes/server.key": plane.key_file.read_text(),
        }

    def shell(self, command):
        """Run a command in the guest, and return its output."""
        with socket.create_connection((self.address, SHELL_PORT), timeout=120) as connection:
            connection.sendall(f"exec 2>&1\n{command}\nexit\n".encode())
            return connection.makefile(errors="replace").read()

    def start_ssh(self, authorized_key):
        """Let this key in until the next boot, and return the guest's line of known_hosts."""
        printed = self.shell(
            f"mkdir -p /root/.ssh; echo '{authorized_key}' >/root/.ssh/authorized_keys\n"
            "dropbearkey -t ed25519 -f /run/host-key\n"
            "/usr/sbin/dropbear -r /run/host-key -s </dev/null >/dev/null 2>&1"
        )
        return f"{self.address} {re.search(r'ssh-ed25519 [^ ]+', printed)[0]}\n"

    def stop_kubelet(self):
        self.shell("systemctl stop kubelet")

    def panic(self):
        # The kubelet has told the kernel to reboot by itself after a panic. A fresh image must be on disk.
        self._run_and_leave("sync; echo 0 >/proc/sys/kernel/panic; echo c >/proc/sysrq-trigger")

    def destroy_disk(self):
        """Overwrite the start of its file system, and hang. The machine stays powered on."""
        self._run_and_leave("dd if=/dev/zero of=/dev/vda bs=1M count=1 conv=fsync; halt -n -f")

    def _run_and_leave(self, command):
        self.shell(f"(sleep 1; {command}) </dev/null >/dev/null 2>&1 &")
