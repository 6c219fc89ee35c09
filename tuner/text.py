"""Wording that messages share."""


def counted(count: int, noun: str) -> str:
    """Such as `1 shape` and `1,200 shapes`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
