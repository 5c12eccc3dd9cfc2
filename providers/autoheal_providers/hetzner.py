"""Reboot and power off Hetzner Cloud servers. Hetzner has no groups that would bring a replacement."""

import re

from pydantic import BaseModel

from autoheal.plugin import Context, Driver, Machine, MachineState, NodeRef, OutcomeUnknown, Request
from autoheal_providers._http import Answer, Api, Complaint, joined
from autoheal_providers._recheck import recheck
from autoheal_providers._settings import TimeoutSettings, secret_from_environment, url_from_environment

_PROVIDER_ID = re.compile(r"hcloud://([0-9]+)")  # hcloud://bm-1 is a Robot server, on another API
_STATES = {
    "running": MachineState.RUNNING,
    "off": MachineState.STOPPED,
    **dict.fromkeys(
        ("initializing", "starting", "stopping", "deleting", "migrating", "rebuilding"), MachineState.BUSY
    ),
}
# Not timeout or bad_gateway: they ask for another try too, but the action may have begun.
_TRY_LATER = (
    "conflict",
    "locked",
    "maintenance",
    "resource_limit_exceeded",
    "resource_unavailable",
    "unavailable",
)


class _Server(BaseModel):
    status: str
    locked: bool = False


class _Found(BaseModel):
    server: _Server


class Hetzner(Driver):
    Settings = TimeoutSettings

    def __init__(self, settings: TimeoutSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._api = Api(
            http=context.http,
            name="Hetzner",
            url=url_from_environment("HCLOUD_ENDPOINT", "https://api.hetzner.cloud/v1"),
            timeout=settings.timeout,
            credentials={"Authorization": f"Bearer {secret_from_environment('HCLOUD_TOKEN')}"},
            read_error=_read_error,
        )

    def describe(self, node: NodeRef) -> Machine | None:
        match = _PROVIDER_ID.fullmatch(node.provider_id)
        if not match:
            return None
        answer = self._api.call("GET", f"/servers/{match[1]}")
        if answer.status == 404 and answer.text_at("error", "code") == "not_found":
            return Machine(id=match[1], state=MachineState.GONE, can_power_off=True)
        server = answer.parse(_Found).server
        state = MachineState.BUSY if server.locked else _STATES.get(server.status, MachineState.UNKNOWN)
        return Machine(id=match[1], state=state, can_reboot=True, can_power_off=True)

    def reboot(self, request: Request) -> None:
        machine = recheck(self, request, "reboot")
        # The API's "reboot" is only an ACPI request, which a hung kernel ignores.
        self._act(machine, "poweron" if machine.state is MachineState.STOPPED else "reset")

    def power_off(self, request: Request) -> None:
        self._act(recheck(self, request, "power off"), "poweroff")

    def _act(self, machine: Machine, action: str) -> None:
        answer = self._api.call("POST", f"/servers/{machine.id}/actions/{action}")
        answer.require_success()
        if answer.text_at("action", "status") == "error":
            cause = joined(*(answer.text_at("action", "error", key) for key in ("code", "message")))
            raise OutcomeUnknown(f"Hetzner began the {action}, and it failed: {answer.quote(cause)}")


def _read_error(answer: Answer) -> Complaint:
    code = answer.text_at("error", "code")
    return Complaint(joined(code, answer.text_at("error", "message")), code in _TRY_LATER)
