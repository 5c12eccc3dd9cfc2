"""Find the cluster and connect to it, as kubectl does."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from autoheal.errors import BadInput
from autoheal.kube.client import Client
from autoheal.kube.errors import ApiError

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_CONNECTIONS = 40  # every worker, and the watches


def connect(kubeconfig: str | None = None, context: str | None = None) -> Client:
    """Use the given file, else $KUBECONFIG, else ~/.kube/config, else the pod's ServiceAccount."""
    from kubernetes import config  # slow to import
    from kubernetes.client.configuration import Configuration
    from kubernetes.client.rest import RESTClientObject

    from autoheal.kube.credentials import Loader

    settings = Configuration()
    named = kubeconfig or os.environ.get("KUBECONFIG")
    files = named or str(Path("~/.kube/config").expanduser())
    found = any(Path(file).expanduser().is_file() for file in files.split(os.pathsep))
    in_pod = not found and not named and "KUBERNETES_SERVICE_HOST" in os.environ
    if not found and not in_pod:
        raise BadInput(f"no kubeconfig at {files}: pass --kubeconfig, or set KUBECONFIG")
    source = "the pod's ServiceAccount" if in_pod else f"the kubeconfig {files}"
    loader = None
    try:
        if in_pod:
            config.load_incluster_config(client_configuration=settings)
            namespace = _POD_NAMESPACE.read_text().strip()
        else:
            loader = Loader(config.kube_config.KubeConfigMerger(files).config, context, config_base_path=None)
            loader.load_and_set(settings)
            namespace = loader.current_context["context"].get("namespace") or "default"
    except Exception as error:  # the loader lets through whatever a malformed file causes
        raise BadInput(f"{_unusable(source, error)}; check it with `kubectl config view`") from None
    settings.connection_pool_maxsize = _CONNECTIONS

    def renew_credentials(seconds: float) -> None:
        if loader:
            with _failing_the_request(source):
                loader.renew(seconds)

    return Client(
        server=settings.host.rstrip("/"),
        namespace=namespace,
        pool=RESTClientObject(settings).pool_manager,
        credentials=lambda: _headers(settings, source),
        renew_credentials=renew_credentials,
        on_unauthorized=loader.expire if loader else lambda: None,
        context=str(loader.current_context["name"]) if loader else "",
        flags=(
            *(("--kubeconfig", kubeconfig) if kubeconfig else ()),
            *(("--context", context) if context else ()),
        ),
    )


def _headers(settings: Any, source: str) -> dict[str, str]:
    """Return the credentials for one request. Asking for them is what refreshes a token."""
    with _failing_the_request(source):
        headers = {each["key"]: each["value"].strip() for each in settings.auth_settings().values()}
    # Anything else would make the HTTP library fail with an error that quotes the token.
    if not all(value.isascii() and value.isprintable() for value in headers.values()):
        raise ApiError(0, f"cannot use {source}: its token must be one line of ASCII text")
    return headers


@contextmanager
def _failing_the_request(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ApiError(0, _unusable(source, error)) from None


def _unusable(source: str, error: Exception) -> str:
    from kubernetes.config import ConfigException

    # Other errors may quote the file, and so a token.
    cause = error if isinstance(error, ConfigException | OSError) else "it is malformed"
    return f"cannot use {source}: {cause}"
