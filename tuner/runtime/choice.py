"""A lookup's answer."""

from dataclasses import dataclass, field
from typing import Literal

from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.store.records import Record

Match = Literal["exact", "stale", "nearest", "similar_device", "default"]


@dataclass(frozen=True)
class Choice:
    params: Params
    match: Match
    plan: Plan = field(repr=False)
    """What the parameters give today."""
    record: Record | None = field(default=None, repr=False)
    """Where they come from; None for the default."""
    reasons: tuple[str, ...] = field(default=(), repr=False)
    """For people: each record that was passed over, then why this answer was taken."""
