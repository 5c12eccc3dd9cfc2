"""The sandbox's control plane, with what real kubelets and pods need."""

from autoheal.sandbox.control_plane import ControlPlane
from tests.lab.network import HOST


class LabControlPlane(ControlPlane):
    address = HOST
    port = 443
    api_server_flags = (
        "--allow-privileged",
        "--authorization-mode=Node",
        "--enable-admission-plugins=NodeRestriction",
        "--kubelet-preferred-address-types=InternalIP",
    )

    def __init__(self, guests):
        super().__init__(grace_seconds=20)
        self._guests = guests

    def start_controller_manager(self):
        """Start it with all its default controllers, and their default pace of evictions."""
        return super().start_controller_manager(
            f"--root-ca-file={self.ca_file}",
            "--node-monitor-period=1s",
            f"--node-monitor-grace-period={self.grace_seconds}s",
        )

    def _prepare(self):
        super()._prepare()
        self.key_file = self.folder / "server.key"
        with (self.folder / "tokens.csv").open("a") as tokens:
            tokens.writelines(
                f"{it.token},system:node:{it.name},{it.name},system:nodes\n" for it in self._guests
            )
