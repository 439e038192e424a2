"""Signed evidence, and the checks by which anyone can recompute it."""
