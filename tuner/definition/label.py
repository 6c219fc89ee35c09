"""What a stored plan says of its definition, so that a lookup can answer without that."""

from dataclasses import dataclass

from tuner.definition.parameters import Params
from tuner.definition.plan import Plan


@dataclass(frozen=True)
class Label:
    default: Params
    code: str
    """The hash of the user's source alone."""
    any_device: bool = False


def label_of(plan: Plan) -> Label | None:
    """Only the winners of kernels from a source or a recording have one."""
    return Label(**plan.meta["label"]) if "label" in plan.meta else None
