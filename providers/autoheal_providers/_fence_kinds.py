"""List what has been read in the source of single fence agents. Of any other, "off" proves nothing."""

from dataclasses import dataclass
from enum import Enum, auto

_UUID = r"[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}"


class Proof(Enum):
    """This is what shows that nothing runs on a machine, and that nothing resumes at its next start."""

    NONE = auto()
    STATUS = auto()  # the agent says "off" only for the device's own word for off
    SWITCH = auto()  # it says so for a suspended machine too, so only a power-off of our own counts


@dataclass(frozen=True, kw_only=True)
class Kind:
    proof: Proof = Proof.NONE
    plug: str = ".*"  # the plugs that cannot lead to another machine
    advice: str = ""  # for any other plug
    required: str = ""  # an option without which the agent picks a machine by itself
    counts_vms: bool = False  # it takes the first VM of a name, and its debug output shows all of them
    verbose_level: int = 0  # at which `status` shows those VMs, and tells a refused login from a lost answer


_BY_NAMES = {
    "ipmilan ipmilanplus idrac ilo3 ilo4 ilo5 imm": Kind(proof=Proof.STATUS, verbose_level=2),
    "ilo ilo2 openstack": Kind(proof=Proof.STATUS),
    "redfish": Kind(proof=Proof.STATUS, required="systems_uri", verbose_level=1),
    "pve": Kind(proof=Proof.SWITCH, verbose_level=1),
    "virsh": Kind(
        proof=Proof.SWITCH,
        plug=r".*\D.*",
        advice="libvirt gives that number to another VM later, so write the VM's name or UUID",
    ),
    "vmware_rest": Kind(proof=Proof.SWITCH, counts_vms=True, verbose_level=1),
    "nutanix_ahv vbox": Kind(plug=_UUID, advice="two VMs can have one name, so write the VM's UUID"),
    "vmware_soap": Kind(
        plug=f"{_UUID}|/.*", advice="two VMs can have one name, so write the VM's UUID or inventory path"
    ),
    # A power strip knows its outlets, and not whether the machine has another supply.
    "apc_snmp tripplite_snmp eaton_snmp ipdu lindypdu raritan_px3 wti": Kind(
        plug=r"([0-9]+:|[A-Za-z])?[0-9]+",
        advice="two outlets can have one name, so write the outlet's number",
    ),
}
KINDS = {f"fence_{name}": kind for names, kind in _BY_NAMES.items() for name in names.split()}
