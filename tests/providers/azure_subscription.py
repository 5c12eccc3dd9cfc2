"""A stand-in for Azure's Compute API."""

from uuid import uuid4

from tests.providers.token_server import ACCESS_TOKEN
from tests.support.drivers import node

SUBSCRIPTION, GROUP, SCALE_SET = "11111111-2222-4333-8444-555555555555", "mc_shop", "workers"
ROOT = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/{GROUP}/providers/Microsoft.Compute"
SCALE_SET_ID = f"{ROOT}/virtualMachineScaleSets/{SCALE_SET}"
_AFTER = {"restart": "running", "start": "running", "powerOff": "stopped", "reimage": "running"}


def error(status, code, message="it cannot be done"):
    return status, {"error": {"code": code, "message": message}}


class Vm:
    def __init__(self):
        self.vm_id, self.power, self.more_statuses = str(uuid4()), "running", []
        self.os_disk = {"name": f"OsDisk_1_{uuid4().hex}", "createOption": "FromImage"}
        self.properties = {"provisioningState": "Succeeded", "hardwareProfile": {"vmSize": "Standard_D4s_v5"}}
        self.actions = []

    def body(self, expand):
        properties = {"vmId": self.vm_id, "storageProfile": {"osDisk": self.os_disk}, **self.properties}
        codes = [f"ProvisioningState/{properties['provisioningState'].lower()}", *self.more_statuses]
        codes += [f"PowerState/{self.power}"] if self.power else []
        if expand == "instanceView":
            properties["instanceView"] = {"statuses": [{"code": code, "level": "Info"} for code in codes]}
        return {"location": "westeurope", "properties": properties}


class Subscription:
    def __init__(self, serve, tokens, ca_file):
        self._vms = {}
        self.action_answer = None
        self.scale_set_answer = 200, {"properties": {}}
        self.server = serve(self._answer)
        self.environment = {
            "AZURE_TOKEN_CREDENTIALS": "WorkloadIdentityCredential",
            "AZURE_AUTHORITY_HOST": tokens.url,
            "AZURE_TENANT_ID": "tenant",
            "AZURE_CLIENT_ID": "client",
            "AZURE_FEDERATED_TOKEN_FILE": str(tokens.pod_token_file),
            "REQUESTS_CA_BUNDLE": ca_file,
        }

    def add(self, name):
        """A number gives a VM of a Uniform scale set."""
        parent = f"/virtualMachineScaleSets/{SCALE_SET}" if name.isdigit() else ""
        path = f"{ROOT}{parent}/virtualMachines/{name}"
        self._vms[path.lower()] = Vm()
        return node(f"node-{name}", f"azure://{path}")

    def vm(self, target):
        return self._vms[target.provider_id.removeprefix("azure://").lower()]

    def delete(self, target):
        del self._vms[target.provider_id.removeprefix("azure://").lower()]

    def _answer(self, received):
        if received.headers.get("authorization") != f"Bearer {ACCESS_TOKEN}":
            return error(401, "InvalidAuthenticationToken")
        is_read = received.method == "GET"
        if is_read and received.path.lower() == SCALE_SET_ID.lower():
            return self.scale_set_answer
        path, _, action = (received.path, "", "") if is_read else received.path.rpartition("/")
        vm = self._vms.get(path.lower())
        if vm is None:
            return error(404, "NotFound" if "ScaleSets" in path else "ResourceNotFound")
        if is_read:
            return 200, vm.body(received.query.get("$expand"))
        if self.action_answer:
            return self.action_answer
        if action == "restart" and vm.power != "running":
            return error(409, "OperationNotAllowed")
        vm.actions.append(action)
        vm.power = _AFTER[action]
        if action == "reimage":
            vm.os_disk["name"] = f"OsDisk_1_{uuid4().hex}"
        return 202, None
