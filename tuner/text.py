"""Wording that messages share."""

from collections.abc import Mapping


def counted(count: int, noun: str) -> str:
    """Such as `1 shape` and `1,200 shapes`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_pairs(values: Mapping[str, object], separator: str = ",") -> str:
    return separator.join(f"{name}={value}" for name, value in values.items())
