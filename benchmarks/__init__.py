"""Tunes from nothing, then times `tuner.ops` beside its peers: see docs/benchmarks.md."""
