"""References: the probes that a genuine model answers consistently."""
