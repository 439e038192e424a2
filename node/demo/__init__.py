"""A whole network on loopback: real nodes and a real EVM, auditing simulated models."""
