"""From finished evidence to a pinned file and a record on the chain."""
