"""What each command does. node.cli declares the commands and imports these on demand."""
