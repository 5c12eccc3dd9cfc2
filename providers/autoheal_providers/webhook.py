"""Pass each call to an HTTP service, so that a provider can be written in any language."""

from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from autoheal.plugin import Context, Driver, Machine, MachineState, NodeRef, Refused, Request, read_secret
from autoheal_providers._http import Answer, Api
from autoheal_providers._settings import DEFAULT_TIMEOUT, CaFile, CamelCase, File, Timeout, Url

API_VERSION = "autoheal.dev/v1alpha1"


class WebhookSettings(CamelCase):
    url: Url
    token_file: File | None = None
    ca_file: CaFile | None = None
    timeout: Timeout = DEFAULT_TIMEOUT


class _Description(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)

    id: str
    state: MachineState
    can_reboot: bool = False
    can_replace: bool = False
    can_power_off: bool = False
    power_off_destroys: str | None = None
    parked: str | None = None
    removal_waits_for: str | None = None
    hold: str | None = None
    refills: bool | None = None


class Webhook(Driver):
    Settings = WebhookSettings
    settings: WebhookSettings

    def __init__(self, settings: WebhookSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._credentials()  # an unusable token should stop the start, not the first repair

    def describe(self, node: NodeRef) -> Machine | None:
        answer = self._post("/describe", node)
        if answer.status == 204:
            return None
        found = answer.parse(_Description)
        hold = Refused(answer.hide(found.hold)) if found.hold else None
        return Machine(
            id=found.id,
            state=found.state,
            can_reboot=found.can_reboot if hold is None else hold,
            can_replace=found.can_replace if hold is None else hold,
            can_power_off=found.can_power_off and (True if hold is None else hold),
            power_off_destroys=answer.hide(found.power_off_destroys or ""),
            parked=answer.hide(found.parked or ""),
            removal_waits_for=answer.hide(found.removal_waits_for or ""),
            refills=found.refills is not False,
        )

    def reboot(self, request: Request) -> None:
        self._act("/reboot", request)

    def power_off(self, request: Request) -> None:
        self._act("/poweroff", request)

    def replace(self, request: Request) -> None:
        self._act("/replace", request)

    def _act(self, path: str, request: Request) -> None:
        self._post(path, request.node, machine=request.machine.id, requestId=request.id).require_success()

    def _post(self, path: str, node: NodeRef, **fields: Any) -> Answer:
        api = Api(
            http=self.context.http,
            name="the webhook",
            url=self.settings.url,
            timeout=self.settings.timeout,
            credentials=self._credentials(),
            verify=str(self.settings.ca_file) if self.settings.ca_file else True,
        )
        about = {
            "name": node.name,
            "uid": node.uid,
            "providerID": node.provider_id,
            "labels": {**node.labels},
        }
        return api.call("POST", path, {"apiVersion": API_VERSION, "node": about, **fields})

    def _credentials(self) -> dict[str, str]:
        file = self.settings.token_file
        return {"Authorization": f"Bearer {read_secret(file)}"} if file else {}
