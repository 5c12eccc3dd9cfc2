"""Print the three forms of `history`, each for one cluster or several."""

from functools import partial
from itertools import chain

from autoheal.cli.clusters import Clusters, fail_unless_all_answered
from autoheal.cli.options import Format
from autoheal.cli.output import note
from autoheal.cli.screen import show
from autoheal.diagnosis.faults import ByFault, by_fault
from autoheal.diagnosis.history import Choice, History, history_of, listed_node_incidents
from autoheal.diagnosis.leads import read_leads
from autoheal.diagnosis.snapshot import Snapshot, read_abridged_history, take_snapshot
from autoheal.diagnosis.text import history as text
from autoheal.diagnosis.text import spreadsheet
from autoheal.diagnosis.text.sections import Row
from autoheal.kube.client import Client
from autoheal.nodes.observe.node import LONG_AGO

Source = Client | Clusters


def show_history(source: Source, namespace: str | None, choice: Choice, output: Format | None) -> None:
    def read(client: Client) -> History:
        snapshot = _snapshot(client, namespace)
        if isinstance(source, Clusters) and not output:  # their table has no place for leads
            return history_of(choice.narrowed(snapshot), choice.since)
        leads = read_leads(client, snapshot, choice.since or LONG_AGO, choice.has)
        return history_of(choice.narrowed(snapshot), choice.since, leads)

    if isinstance(source, Clusters):
        rows = partial(text.all_rows, which=choice.in_words)
        source.show("history", lambda it: partial(read, it), text.CLOSED_HEADER, rows, output)
    else:
        show(read(source), partial(text.history_text, which=choice.in_words), output)


def show_by_fault(source: Source, namespace: str | None, choice: Choice, output: Format | None) -> None:
    def read(client: Client) -> ByFault:
        return by_fault(choice.narrowed(_snapshot(client, namespace)), choice.since)

    if isinstance(source, Clusters):
        rows = partial(text.by_fault_rows, which=choice.in_words)
        source.show("history", lambda it: partial(read, it), text.FAULT_HEADER, rows, output)
    else:
        show(read(source), partial(text.by_fault_text, which=choice.in_words), output)


def print_csv(source: Source, namespace: str | None, choice: Choice) -> None:
    def read(client: Client) -> list[Row]:
        snapshot = choice.narrowed(_snapshot(client, namespace))
        return spreadsheet.fault_rows(listed_node_incidents(snapshot, choice.since))

    if not isinstance(source, Clusters):
        print(spreadsheet.as_csv([spreadsheet.HEADER, *read(source)]), end="")
        return
    print(spreadsheet.as_csv([("cluster", *spreadsheet.HEADER)]), end="", flush=True)
    answers = []
    for each in chain.from_iterable(source.batches(lambda it: partial(read, it))):
        answers.append(each)
        print(spreadsheet.as_csv((each.context, *row) for row in each.value or ()), end="", flush=True)
        if each.error:  # as a row, it would count as a fault
            note(f"{each.context}: {each.error}", each.context)
    fail_unless_all_answered(answers)


def _snapshot(client: Client, namespace: str | None) -> Snapshot:
    return take_snapshot(client, namespace, read=read_abridged_history)
