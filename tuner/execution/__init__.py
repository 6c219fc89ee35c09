"""Builds and launches plans. The tuner and the runtime share it: what was timed is what runs."""
