"""What the controller manager does about the out-of-service taint. tests/controller shows the real one."""

from tests.simulation.clock import SECOND

OUT_OF_SERVICE = {"key": "node.kubernetes.io/out-of-service", "value": "nodeshutdown", "effect": "NoExecute"}
POD_COLLECTION = 20 * SECOND
DETACH = 10 * SECOND


class Evacuator:
    def __init__(self, simulation):
        self.sim, self.store = simulation, simulation.store

    def node_written(self, plural, old, new):
        if plural == "nodes" and _is_tainted(new) and not _is_tainted(old):
            name = new["metadata"]["name"]
            self.sim.after(POD_COLLECTION, lambda: self._remove("pods", name))
            self.sim.after(POD_COLLECTION + DETACH, lambda: self._remove("volumeattachments", name))

    def _remove(self, plural, node):
        for name, each in list(self.store.objects[plural].items()):
            stays = each["metadata"].get("finalizers") or each["spec"].get("tolerations")
            if each["spec"]["nodeName"] == node and _is_tainted(self.sim.node(node)) and not stays:
                self.store.remove(plural, name)


def _is_tainted(node):
    return bool(node) and any(it["key"] == OUT_OF_SERVICE["key"] for it in node["spec"].get("taints", ()))
