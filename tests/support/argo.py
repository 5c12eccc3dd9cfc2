"""The sandbox's Argo CD, with the ApplicationSet controller that only tests need."""

from autoheal.sandbox.argo import Argo
from autoheal.sandbox.argo_objects import NAMESPACE
from autoheal.sandbox.ports import LOOPBACK, listening, reserve_port


class ArgoWithApplicationSets(Argo):
    def start_application_set_controller(self):
        """Start the ApplicationSet controller, unless it runs already."""
        running = self.processes.get("applicationset-controller")
        if running and running.exit_code is None:
            return
        port = reserve_port()
        controller = self._start(
            "applicationset-controller",
            f"--kubeconfig={self._kubeconfig}",
            f"--namespace={NAMESPACE}",
            f"--argocd-repo-server={self._repo_server}",
            "--repo-server-plaintext",
            "--metrics-addr=0",  # none
            "--probe-addr=0",
            f"--webhook-addr={LOOPBACK}:{port}",
        )
        controller.wait_until(lambda: listening(port))
