"""The `kbf` command. Its modules import nothing heavy until a command runs."""

from node.cli.app import main

__all__ = ["main"]
