"""Replace a node by deleting its Karpenter NodeClaim. For reboots, list a cloud's driver too."""

from dataclasses import replace
from typing import Any

from autoheal.plugin import Context, Driver, Machine, MachineState, NodeRef, OwnerReference, Refused, Request
from autoheal_providers._objects import Objects
from autoheal_providers._recheck import recheck
from autoheal_providers._removal import claim_waits_for

_DO_NOT_REPAIR = "karpenter.sh/do-not-repair"


class Karpenter(Driver):
    sees_opt_outs = True

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self._claims = Objects(context.kube(), "karpenter.sh/v1", "nodeclaims")

    def describe(self, node: NodeRef) -> Machine | None:
        owner = _owner(node)
        if owner is None:
            return None
        claim = self._claims.find(owner.name)
        if claim is None or claim["metadata"]["uid"] != owner.uid:
            return Machine(id=owner.uid, state=MachineState.GONE, refills=False)
        same = bool(node.provider_id) and claim.get("status", {}).get("providerID") == node.provider_id
        state = MachineState.BUSY if claim["metadata"].get("deletionTimestamp") else MachineState.UNKNOWN
        machine = Machine(
            id=owner.uid,
            state=state,
            can_replace=same or Refused(f"NodeClaim {owner.name} has another providerID than this node"),
            refills=False,  # Karpenter launches a node only if pods need one
            removal_waits_for=claim_waits_for(claim),
        )
        if claim["metadata"].get("annotations", {}).get(_DO_NOT_REPAIR, "").lower() == "true":
            hold = Refused(f"NodeClaim {owner.name} has the annotation {_DO_NOT_REPAIR}")
            return replace(machine, can_reboot=hold, can_replace=hold)
        return machine

    def replace(self, request: Request) -> None:
        machine = recheck(self, request, "replace")
        owner = _owner(request.node)
        assert owner, "it was just described"
        self._claims.delete(owner.name, machine.id)


def _owner(node: NodeRef) -> OwnerReference | None:
    for owner in node.owner_references:
        if owner.kind == "NodeClaim" and owner.api_version.startswith("karpenter.sh/"):
            return owner
    return None
