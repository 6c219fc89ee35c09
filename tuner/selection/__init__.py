"""Chooses a few configurations that cover a table of times, and says where to use each."""
