"""A comment on a source's first line, which lets a lookup answer with no definition at hand.

It travels with the stored plan through exports and merges, and is no part of the plan's hash.
"""

import json
from dataclasses import asdict, dataclass

from tuner.definition.parameters import Params
from tuner.definition.plan import Plan

_START = "// opencl-tuner: "


@dataclass(frozen=True)
class Label:
    default: Params
    code: str
    """The hash of the user's source alone."""
    any_device: bool = False

    def line(self) -> str:
        return f"{_START}{json.dumps(asdict(self))}\n"


def label_of(plan: Plan) -> Label | None:
    line = plan.steps[0].source.partition("\n")[0] if plan.steps else ""
    try:
        return Label(**json.loads(line.removeprefix(_START)))
    except (ValueError, TypeError):
        return None
