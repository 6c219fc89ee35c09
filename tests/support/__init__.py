"""Helpers and samples that several test modules use."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
