"""Chooses which configuration to try next."""
