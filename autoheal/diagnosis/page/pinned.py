"""Ties the page's commands to the cluster that it shows."""

import os
from copy import copy
from pathlib import Path

from autoheal.kube.client import Client


def pinned(client: Client, namespace: str | None) -> Client:
    """Return the client with flags that leave nothing to the terminal in which a command is pasted.

    That terminal may have another folder, $KUBECONFIG or current context. A context's name is not enough,
    because many installers give every cluster the same one.
    """
    flags = ["--namespace", namespace] if namespace else []
    if client.context:  # a pod's ServiceAccount has none
        given = dict(zip(client.flags[::2], client.flags[1::2], strict=True))
        named = given.get("--kubeconfig") or os.environ.get("KUBECONFIG") or "~/.kube/config"
        files = (Path(each).expanduser().absolute() for each in named.split(os.pathsep))
        kubeconfig = os.pathsep.join(str(file) for file in files if file.is_file())
        flags = ["--kubeconfig", kubeconfig, "--context", client.context, *flags]
    same = copy(client)
    same.flags = tuple(flags)
    return same
