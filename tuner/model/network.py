"""A model as the tuner sees it: distinct layers with their repeats, and what is left out."""

from collections import Counter
from dataclasses import dataclass, field

from tuner.definition.kernel import Kernel
from tuner.definition.shape import Shape

_SHOWN_NAMES = 3


@dataclass(frozen=True, eq=False)
class Layer:
    kernel: Kernel
    shape: Shape
    nodes: list[str] = field(default_factory=list)
    """The names of all that have this shape, in the model's order."""
    operators: list[str] = field(default_factory=list)
    """Of each node: a Gemm and a MatMul can be one layer."""

    @property
    def name(self) -> str:
        return self.nodes[0]

    @property
    def repeats(self) -> int:
        return len(self.nodes)

    @property
    def flops(self) -> int:
        return self.kernel.work(self.shape).flops


@dataclass
class Network:
    batch: int | None
    layers: list[Layer] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    """Nodes by operator."""
    remarks: dict[str, list[str]] = field(default_factory=dict)
    """What is to be said, and of which nodes."""

    def remark(self, text: str, *nodes: str) -> None:
        self.remarks.setdefault(text, []).extend(nodes)

    def leave_out(self, operator: str, reason: str, *nodes: str) -> None:
        self.left_out[operator] += len(nodes)
        self.remark(f"left out, as {reason}", *nodes)

    @property
    def notes(self) -> list[str]:
        return [
            f"{_listed(nodes)}: {text}" if nodes else text for text, nodes in self.remarks.items()
        ]


def _listed(names: list[str]) -> str:
    more = len(names) - _SHOWN_NAMES
    return ", ".join(map(repr, names[:_SHOWN_NAMES])) + f" and {more} more" * (more > 0)
