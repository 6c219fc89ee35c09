"""Writes a model's layers as the CSV files that `--shapes` reads."""

from dataclasses import dataclass
from pathlib import Path

from tuner.files import refuse_same_file, write_atomically
from tuner.formats.csv_export import export_csv
from tuner.model.network import Layer


@dataclass(frozen=True)
class ShapeFile:
    path: Path
    kernel: str
    precision: str


def write_shapes(layers: list[Layer], path: Path, *inputs: Path) -> list[ShapeFile]:
    """A file is for one family and precision: the first gets `path`, and others lie beside it."""
    groups: dict[tuple[str, str], list[Layer]] = {}
    for layer in sorted(layers, key=lambda layer: layer.kernel.name):
        groups.setdefault((layer.kernel.name, layer.shape.precision), []).append(layer)
    is_mixed = len({precision for _, precision in groups}) > 1
    files: list[ShapeFile] = []
    for kernel, precision in groups:
        name = f"{path.stem}.{kernel}{f'-{precision}' * is_mixed}{path.suffix}"
        # Nothing belongs beside /dev/stdout or a pipe.
        beside = files and (path.is_file() or not path.exists())
        files.append(ShapeFile(path.with_name(name) if beside else path, kernel, precision))
        refuse_same_file(files[-1].path, *inputs)
    for file, group in zip(files, groups.values(), strict=True):
        used = dict.fromkeys((name for layer in group for name in layer.shape.canonical), "")
        # Names come last: a row that starts with `total` is taken for a spreadsheet's sum.
        rows = [used | x.shape.canonical | {"weight": x.repeats, "name": x.name} for x in group]
        write_atomically(file.path, export_csv(rows))
    return files
