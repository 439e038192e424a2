"""Evidence beside audits: is an endpoint working, and does it behave like the official one."""
