"""Groups of options, which node.cli fills in and node.jobs reads. They import nothing heavy."""
