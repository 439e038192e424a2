"""The list of commands, and the program's entry point."""

import io
import sys
from typing import Annotated

import typer

from node.cli import auditing, companions, daemon, demo, lookup, publishing, references, verifying
from node.cli.command import show_error
from node.terminal.report import EXIT_ERROR

app = typer.Typer(
    add_completion=False,
    # Plain help starts twice as fast, and a pretty traceback would show local variables.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (demo, auditing, verifying, lookup, publishing, references, daemon, companions):
    module.register(app)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("kbf-node"))
        raise typer.Exit


@app.callback()
def _overview(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Find out which model answers behind an LLM endpoint.

    Exit codes: 0 SAME or success, 1 error, 2 DIFF or evidence that fails a check, 3 UNDETERMINED.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Others' names may hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = app(args=sys.argv[1:] or ["--help"], prog_name="kbf", standalone_mode=False)
    except typer.TyperException as error:
        # Typer's own exit code for a usage error is 2, which here would read as DIFF.
        show_error(f"{error.format_message()} (see --help)", "--json" in sys.argv)
        status = EXIT_ERROR
    sys.exit(status)
