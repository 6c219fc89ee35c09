"""A model as the tuner sees it: distinct layers with their repeats, and what is left out."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tuner.definition.kernel import Kernel
from tuner.definition.shape import Shape
from tuner.files import write_atomically
from tuner.formats.tables.csv_files import export_csv
from tuner.runtime.overwriting import refuse_overwrite

_SHOWN_NAMES = 3


@dataclass(frozen=True, eq=False)
class Layer:
    kernel: Kernel
    shape: Shape
    nodes: list[str] = field(default_factory=list)
    """The names of the nodes that have this shape, in the model's order."""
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
    """Each remark, with the nodes that it is about."""
    uncovered: Counter[str] = field(default_factory=Counter)
    """The arithmetic of the nodes that are left out, by operator."""
    uncounted: Counter[str] = field(default_factory=Counter)
    """By operator, the nodes that are left out and whose arithmetic is unknown."""
    alternatives: int = 0
    """The flops that `layers` count too often: a node can have several, but runs only one."""

    @property
    def coverage(self) -> float | None:
        """The layers' share of the arithmetic, if all of it could be counted."""
        return None if self.uncounted else 1 - self.uncovered.total() / self._arithmetic

    @property
    def headline(self) -> str:
        if self.coverage is None:
            counts = ", ".join(f"{n} {name}" for name, n in self.uncounted.most_common(3))
            return f"an unknown share of the arithmetic is covered; no count is known for {counts}"
        rest = ", ".join(
            f"{name} ({_percent(flops / self._arithmetic)})"
            for name, flops in (+self.uncovered).most_common()
        )
        covered = f"{_percent(self.coverage)} of the arithmetic is covered"
        return f"{covered}; no kernel fits {rest}" if rest else covered

    @property
    def _arithmetic(self) -> int:
        listed = sum(each.repeats * each.flops for each in self.layers)
        return self.uncovered.total() + listed - self.alternatives

    def title(self, file: Path) -> str:
        precisions = " and ".join(dict.fromkeys(layer.shape.precision for layer in self.layers))
        batch = f" at batch {self.batch}" if self.batch else ""
        return f"{file.name}{batch} in {precisions}"

    def remark(self, text: str, *nodes: str) -> None:
        self.remarks.setdefault(text, []).extend(nodes)

    def leave_out(
        self, operator: str, reason: str, node: str, flops: int | None, where: str = ""
    ) -> None:
        self.left_out[operator] += 1
        self.remark(f"left out{where}, as {reason}", node)
        counts = self.uncounted if flops is None else self.uncovered
        counts[operator.rpartition(".")[2]] += 1 if flops is None else flops

    @property
    def notes(self) -> list[str]:
        return [
            f"{_listed(nodes)}: {text}" if nodes else text for text, nodes in self.remarks.items()
        ]


def _percent(share: float) -> str:
    """It never rounds to 0% or to 100%."""
    return f"{share:.0%}" if share in (0, 1) else f"{min(0.999, max(0.001, share)):.1%}"


def _listed(names: list[str]) -> str:
    more = len(names) - _SHOWN_NAMES
    shown = ", ".join(map(repr, names[:_SHOWN_NAMES]))
    return f"{shown} and {more} more" if more > 0 else shown


@dataclass(frozen=True)
class ShapeFile:
    path: Path
    kernel: str
    precision: str


def write_shapes(layers: list[Layer], path: Path, *inputs: Path) -> list[ShapeFile]:
    """A file is for one family and precision: the first gets `path`, and others lie beside it."""
    groups: dict[tuple[str, str], list[Layer]] = {}
    # convgemm and then gemm come first, since scripts rely on their files' names.
    for layer in sorted(layers, key=lambda layer: ("_" in layer.kernel.name, layer.kernel.name)):
        groups.setdefault((layer.kernel.name, layer.shape.precision), []).append(layer)
    is_mixed = len({precision for _, precision in groups}) > 1
    files: list[ShapeFile] = []
    for kernel, precision in groups:
        part = f"{kernel}-{precision}" if is_mixed else kernel
        name = f"{path.stem}.{part}{path.suffix}"
        # Nothing belongs beside /dev/stdout or a pipe.
        beside = files and (path.is_file() or not path.exists())
        files.append(ShapeFile(path.with_name(name) if beside else path, kernel, precision))
        refuse_overwrite(files[-1].path, *inputs)
    for file, group in zip(files, groups.values(), strict=True):
        used = dict.fromkeys((name for layer in group for name in layer.shape.canonical), "")
        # Names come last: a row that starts with `total` is taken for a spreadsheet's sum.
        rows = [used | x.shape.canonical | {"weight": x.repeats, "name": x.name} for x in group]
        write_atomically(file.path, export_csv(rows.copy))
    return files
