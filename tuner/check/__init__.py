"""The CI gate: a committed snapshot of each kernel, timed beside today's."""
