"""Simulated models behind simulated providers, for the demo, the tests and the benchmarks."""
