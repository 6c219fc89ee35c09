"""Helpers and samples that several test modules use."""
