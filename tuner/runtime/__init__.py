"""Finds the stored configuration for a shape and a device, and runs it."""
