import argparse
from functools import partial

from autoheal.records.crds import definitions
from autoheal.sandbox.control_plane import ControlPlane
from autoheal.sandbox.processes import scratch_folder
from tools.bench import beside, prompt, scenarios
from tools.bench.cluster import Cluster
from tools.bench.every_command import every_command
from tools.bench.failover import failover
from tools.bench.leads import leads
from tools.bench.replay import replay

# By the size of the cluster.
BESIDE_THE_RELEASE = {
    20: (prompt.status, prompt.explain_beside_history),
    2000: (beside.zone_dies,),
    5000: (beside.at_rest, beside.during_lists, beside.with_history, beside.half_down),
}
ALONE = (
    scenarios.baselines,
    scenarios.steady_state,
    scenarios.woken_pass,
    scenarios.punctuality,
    scenarios.queries,
    scenarios.applications,
    scenarios.mass_failure,
    scenarios.burst,
    scenarios.explain_with_leads,
    every_command,
    scenarios.churn,
)
WITHOUT_CLUSTER = (scenarios.commands, replay, prompt.overrides, leads, failover)
NAMES = [it.__name__ for each in (WITHOUT_CLUSTER, ALONE, *BESIDE_THE_RELEASE.values()) for it in each]

parser = argparse.ArgumentParser(prog="python -m tools.bench")
parser.add_argument("--nodes", type=int, nargs="+", default=[500, 5000], help="for the parts with no ratio")
parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
options = parser.parse_args()


def chosen(parts):
    return [each for each in parts if each.__name__ in options.only]


if "commands" in options.only:
    print("Commands")
    with scratch_folder() as folder:
        scenarios.commands(folder)
for part in chosen((replay, prompt.overrides)):
    beside.beside(part)
if "leads" in options.only:
    print("Leads", flush=True)
    leads()
if "failover" in options.only:
    print("Failover of a stateful pod", flush=True)
    failover()
sizes = {size for size, parts in BESIDE_THE_RELEASE.items() if chosen(parts)}
if sizes := sizes.union(options.nodes if chosen(ALONE) else ()):
    with ControlPlane(controller_manager=False, scheduler=False) as plane:
        plane.install_crds(definitions())
        cluster = Cluster(plane)
        for size in sorted(sizes):
            print(f"{size:,} nodes", flush=True)
            cluster.grow_to(size)
            for part in chosen(BESIDE_THE_RELEASE.get(size, ())):
                beside.beside(partial(part, cluster))
            for part in chosen(ALONE) if size in options.nodes else ():
                if part is not scenarios.churn or size == max(options.nodes):  # it takes ten minutes
                    part(cluster)
