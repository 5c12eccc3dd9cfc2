"""Warn of what would make a replacement through Karpenter wait without end."""

from collections.abc import Iterator

from autoheal.config.model import Config
from autoheal.kube.client import Client
from autoheal.kube.errors import ApiError
from autoheal.kube.resources import Resource
from autoheal.operations.checks.finding import Finding, Level

_NODE_POOLS = Resource("karpenter.sh/v1", "nodepools")


def findings(config: Config, client: Client) -> Iterator[Finding]:
    has_driver = any(provider.driver == "karpenter" for provider in config.providers)
    has_wait = any(waits.replace_after for policy in config.nodes.policies for waits in policy.variants)
    if not (has_driver and has_wait and config.nodes.enabled):
        return
    try:
        pools = list(client.items(_NODE_POOLS.path()))
    except ApiError as error:
        if error.status == 403:
            yield Finding(
                Level.WARNING,
                "this user may not list nodepools.karpenter.sh, to see that each has "
                "a terminationGracePeriod: grant that right",
            )
        elif error.status != 404:  # without Karpenter, the driver is reported as having no node
            raise
        return
    endless = sorted(
        pool["metadata"]["name"]
        for pool in pools
        if not pool["spec"]["template"]["spec"].get("terminationGracePeriod")
    )
    if endless:
        yield Finding(
            Level.WARNING,
            f"NodePool {', '.join(endless)}: with no terminationGracePeriod, a disruption budget "
            "or a pod can keep Karpenter from deleting a dead NodeClaim for ever: "
            "set it in spec.template.spec, well below nodes.replaceTimeout",
        )
