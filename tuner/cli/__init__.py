"""The `tune` command: it parses and prints. Heavy modules are imported where they are used."""

from tuner.cli.app import main

__all__ = ["main"]
