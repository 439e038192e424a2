"""`python -m node` is the `kbf` command."""

from node.cli import main

main()
