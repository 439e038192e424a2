"""`kbf demo`."""

from typing import Annotated

from typer import Option, Typer

from node.cli.command import command


async def demo(
    as_json: bool,
    once: Annotated[bool, Option("--once", help="Exit when it has run, not stay up.")] = False,
) -> None:
    """Run a whole network here, on simulated models."""
    from node.jobs.demo import demo

    await demo(once, as_json)


def register(app: Typer) -> None:
    app.command("demo")(command(demo))
