"""Winners as the database headers that CLBlast's sources compile."""

from collections.abc import Iterator, Mapping, Sequence

from tuner.clblast.families import PRECISION_CODES, Family
from tuner.clblast.overrides import Winner
from tuner.formats.clblast_export_names import DEFAULT, NAME_BYTES, Naming, naming_of
from tuner.formats.cpp_tables import quoted

_PRECISIONS = {"fp32": "Single", "fp64": "Double"}
_TYPES = {"CPU": "CPU", "GPU": "GPU", "accelerator": "Accelerator", DEFAULT: "All"}
_PARAMS = 16
_ANY_DEVICE = Naming(DEFAULT, DEFAULT, "", b"default")
Rows = Mapping[Naming, Mapping[str, int]]


def header_files(winners: Sequence[Winner]) -> dict[str, str]:
    """By their paths under src/database/kernels."""
    tables: dict[tuple[str, str], tuple[Family, dict[Naming, Mapping[str, int]]]] = {}
    for record, family, values in winners:
        _, rows = tables.setdefault((family.name, record.key.precision), (family, {}))
        rows[row_of(naming_of(record.key.device))] = values
    return {
        f"{name}/{name}_{PRECISION_CODES[precision]}.hpp": _header(family, precision, rows)
        for (name, precision), (family, rows) in tables.items()
    }


def row_of(naming: Naming) -> Naming:
    """The row that the library reaches from this device."""
    vendor = DEFAULT if naming.type == DEFAULT else naming.vendor
    name = naming.name if naming.is_findable else _ANY_DEVICE.name
    return Naming(naming.type, vendor, naming.architecture, name)


def _header(family: Family, precision: str, rows: Rows) -> str:
    names = ", ".join(f'"{name}"' for name in sorted(family.safe))
    kind = _PRECISIONS[precision]
    lines = [
        "// Written by opencl-tuner. Devices that are not listed get a safe, untuned setting.",
        f'#include "database/kernels/{family.name}/{family.name}.hpp"',
        "",
        "namespace clblast {",
        "namespace database {",
        "",
        f"const DatabaseEntry {family.title}{kind} = {{",
        f'  "{family.title}", Precision::k{kind}, {{{names}}}, {{',
        *_vendors({_ANY_DEVICE: family.safe, **rows}),
        "  }",
        "};",
        "",
        "}  // namespace database",
        "}  // namespace clblast",
    ]
    return "\n".join(lines) + "\n"


def _vendors(rows: Rows) -> Iterator[str]:
    nested: dict[tuple[str, str], dict[str, list[Naming]]] = {}
    for row in sorted(rows):
        nested.setdefault((row.type, row.vendor), {}).setdefault(row.architecture, []).append(row)
    for (kind, vendor), architectures in nested.items():
        yield f"    {{ kDeviceType{_TYPES[kind]}, {quoted(vendor.encode())}, {{"
        for architecture, devices in architectures.items():
            yield f"      {{ {quoted((architecture or DEFAULT).encode())}, {{"
            for device in devices:
                values = [value for _, value in sorted(rows[device].items())]
                params = ", ".join(map(str, values + [0] * (_PARAMS - len(values))))
                name = quoted(device.name.ljust(NAME_BYTES))
                yield f"        {{ Name{{{name}}}, Params{{ {params} }} }},"
            yield "      } },"
        yield "    } },"
