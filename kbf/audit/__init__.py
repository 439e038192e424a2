"""Audits: a plan, the pure procedure that follows from it, and a live run of both."""
