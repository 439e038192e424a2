"""The daemon: it audits on a schedule, publishes, follows other nodes and re-checks them."""
