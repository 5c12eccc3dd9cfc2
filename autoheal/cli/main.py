"""Assemble the `autoheal` command. Each subcommand imports what it needs late, so `--help` stays quick."""

import gc
import os
import sys

import typer

from autoheal import __version__
from autoheal.cli import operating, reading, replaying, running, starting
from autoheal.cli.output import note
from autoheal.errors import Failure

app = typer.Typer(
    help="Fences, reboots and replaces nodes that stay NotReady, and limits Argo CD's self-heal.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
breaker = typer.Typer(help="The circuit breaker that node repair and app heals share.", no_args_is_help=True)
breaker.command()(operating.reset)

app.command()(starting.init)
app.command()(running.run)
app.command()(running.plan)
app.command()(replaying.replay)
app.command()(running.check)
app.command()(reading.status)
app.command()(reading.history)
app.command()(reading.explain)
app.command()(reading.trace)
app.command()(reading.ui)
app.command()(operating.pause)
app.command()(operating.resume)
app.command()(operating.dismiss)
app.command()(operating.approve)
app.command()(operating.repair)
app.add_typer(breaker, name="breaker")
app.command()(running.crds)
app.command()(running.cleanup)
app.command()(running.demo)
app.command()(running.sandbox)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    called: typer.Context,
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    # By default, collecting triples the time to read thousands of records, and each list stops the controller
    # for 50 ms. The controller must save memory, so its threshold is only enough for one page of a list.
    gc.set_threshold(30_000 if called.invoked_subcommand == "run" else 200_000)


def main() -> None:
    # Otherwise pydantic reads the entry points of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    try:
        app()
    except Failure as failure:
        note(f"error: {failure}")
        sys.exit(failure.exit_code)
    finally:
        gc.freeze()  # the last collection would take a tenth of a short command's time
