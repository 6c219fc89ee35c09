"""The tuning loop, and the ways into it."""
