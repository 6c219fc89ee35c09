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


def claims_of(plan: Plan) -> tuple[bool, bool, bool]:
    """Its definition's `any_shape` and `any_device`, and whether its rules read neither."""
    any_device = plan.meta.get("label", plan.meta).get("any_device", False)
    return "any_shape" in plan.meta, any_device, "has_plain_rules" in plan.meta
