"""PersistentVolumes and claims, in the shapes that the usual provisioners give them."""

from autoheal.kube.resources import VOLUME_ATTACHMENTS

HOSTNAME = "kubernetes.io/hostname"
SIZE = {"storage": "1Gi"}


def term(**labels):
    return {"matchExpressions": [{"key": key, "operator": "In", "values": it} for key, it in labels.items()]}


def on_hosts(*names, key=HOSTNAME):
    return term(**{key: list(names)})


def csi(driver, handle="handle"):
    return {"csi": {"driver": driver, "volumeHandle": handle}}


def volume(claim, *terms, source=None, phase="Bound", policy="Delete"):
    spec = {
        "capacity": SIZE,
        "accessModes": ["ReadWriteOnce"],
        "claimRef": {"namespace": "default", "name": claim},
        "persistentVolumeReclaimPolicy": policy,
        **(source or {"local": {"path": "/mnt/disk"}}),
        **({"nodeAffinity": {"required": {"nodeSelectorTerms": list(terms)}}} if terms else {}),
    }
    return {"metadata": {"name": f"pv-{claim}"}, "spec": spec, "status": {"phase": phase}}


def claim(name, **metadata):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": SIZE}, "volumeName": f"pv-{name}"}
    return {"metadata": {"name": name, "namespace": "default", **metadata}, "spec": spec}


def mounting(*claims):
    """The `volumes` of a pod that uses these claims."""
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def attachments_on(client, node):
    return [each for each in client.items(VOLUME_ATTACHMENTS.path()) if each["spec"]["nodeName"] == node]
