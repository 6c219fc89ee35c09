"""Builds, checks and times candidates in other processes."""
