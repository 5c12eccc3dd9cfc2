"""Define what is read of Azure's scale sets, and of its virtual machines, in a scale set or not."""

import re
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, Field

_OS_DISK = ("properties", "storageProfile", "osDisk")
_REPAIRS = ("properties", "automaticRepairsPolicy")
# In these series, only a size with a "d" after its number has a local disk. In others, any size may.
_NO_LOCAL_DISK = re.compile(r"standard_(?:b[0-9]+[a-ce-z]*_v2|[def]c?[0-9-]+[a-ce-z]*_v[4-9])", re.IGNORECASE)


class _Status(BaseModel):
    code: str = ""


class VirtualMachine(BaseModel):
    vm_id: str = Field(validation_alias=AliasPath("properties", "vmId"))
    provisioning_state: str = Field("", validation_alias=AliasPath("properties", "provisioningState"))
    statuses: list[_Status] = Field([], validation_alias=AliasPath("properties", "instanceView", "statuses"))
    os_disk: str = Field(validation_alias=AliasPath(*_OS_DISK, "name"))
    ephemeral_disk: dict[str, Any] | None = Field(
        None, validation_alias=AliasPath(*_OS_DISK, "diffDiskSettings")
    )
    protections: dict[str, Any] | None = Field(
        None, validation_alias=AliasPath("properties", "protectionPolicy")
    )
    size: str = Field(
        "",
        validation_alias=AliasChoices(
            AliasPath("properties", "hardwareProfile", "vmSize"), AliasPath("sku", "name")
        ),
    )
    flexible_set: str = Field("", validation_alias=AliasPath("properties", "virtualMachineScaleSet", "id"))

    @property
    def id(self) -> str:
        """Return an id that a reimage changes. A reimage keeps the vmId, and makes a new OS disk."""
        return f"{self.vm_id}/{self.os_disk}".lower()

    @property
    def is_protected(self) -> bool:
        names = ("protectFromScaleIn", "protectFromScaleSetActions")
        return any((self.protections or {}).get(name) for name in names)

    @property
    def may_have_local_disk(self) -> bool:
        """Go by the size's name, because a VM's description lists no temporary or NVMe disk."""
        return not _NO_LOCAL_DISK.fullmatch(self.size)

    def status(self, kind: str) -> str:
        """Return the rest of the code that begins with `kind`, in lower case, or "" if there is none."""
        prefix = f"{kind.lower()}/"
        codes = (each.code.lower() for each in self.statuses)
        return next((code.removeprefix(prefix) for code in codes if code.startswith(prefix)), "")


class ScaleSet(BaseModel):
    repairs: bool = Field(False, validation_alias=AliasPath(*_REPAIRS, "enabled"))
    repair_action: str = Field("Replace", validation_alias=AliasPath(*_REPAIRS, "repairAction"))

    @property
    def destroys_unhealthy_vms(self) -> bool:
        return self.repairs and self.repair_action.lower() != "restart"
