"""Benchmarks, each of which runs its peer beside it."""
