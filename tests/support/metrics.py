"""Read a running controller's metrics."""

from prometheus_client.parser import text_string_to_metric_families


def samples(controller):
    families = text_string_to_metric_families(controller.get("/metrics")[1])
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
