"""The tables of the wide benchmark."""

from collections.abc import Iterable, Sequence

from benchmarks.tables.markdown import Table, bold, markdown, ratio_cells
from benchmarks.tables.results import (
    H100,
    LONG_US,
    MACHINES,
    OURS,
    Report,
    mean_and_worst,
    peer_name,
    read,
)

WAYS = {
    OURS: "Bound call",
    f"{OURS}, ordinary": "Ordinary call",
    "cpp": "C++",
    f"{OURS}, numpy": "NumPy arrays",
}
# NVIDIA's rated TFLOPS, and the device's own copy in GB/s. An fp32 product takes three of tf32.
_RATED = {"fp32": 495 / 3, "tf32": 495, "fp16": 989, "bf16": 989, "bf16x3": 989 / 3, "fp64": 67}
_ORDINARY_CORES, _COPY = 67, 2951


def kept_rows(machine: str) -> list[Report]:
    return [row for row in read("wide", machine)["rows"] if row["half"] == "kept"]


def fastest_peer(row: Report) -> str:
    others = (name for name in row["timings"] if name not in WAYS)
    return min(others, key=lambda name: microseconds(row, name), default=OURS)


def microseconds(row: Report, name: str) -> float:
    return float(1e3 * row["timings"][name]["time_ms"])


def ratio(row: Report) -> float:
    return microseconds(row, fastest_peer(row)) / microseconds(row, OURS)


def of_kind(machine: str, kind: str) -> list[Report]:
    return [row for row in kept_rows(machine) if row["kind"] == kind]


def worst_first(rows: Iterable[Report], *, with_floor: bool = False) -> str:
    floor = ["Floor, µs"] if with_floor else []
    table: Table = [
        [
            "Kind",
            "Case",
            "Peer",
            "Winner",
            "Ratio",
            "Ours, µs",
            "Peer's, µs",
            *floor,
            "Our error",
            "Peer's error",
        ]
    ]
    for row in sorted(rows, key=ratio):
        names = OURS, fastest_peer(row)
        times = [microseconds(row, name) for name in names] + [_floor(row)] * with_floor
        table.append(
            [
                *(row["kind"], row["name"], peer_name(names[1])),
                row["tuning"]["params"].get("ALGORITHM", ""),
                f"{ratio(row):.2f}",
                *(f"{each:,.1f}" for each in times),
                *(_error([row], name) for name in names),
            ]
        )
    return markdown(table, text_columns=4)


def full_table(report: Report) -> str:
    rows = [row for row in report["rows"] if row["half"] == "kept"]
    return worst_first(rows, with_floor="H100" in report["device"]["name"])


def summary(machine: str) -> str:
    rows = kept_rows(machine)
    table: Table = [["Kind", "Compared with", "Shapes", "Mean", "Worst", "Our error", "Its error"]]
    for kind in dict.fromkeys(row["kind"] for row in rows):
        table.append(_summary_row(kind, of_kind(machine, kind)))
    table.append([*bold(_summary_row("All", rows)[:5]), "", ""])
    if machine == H100:
        long = [row for row in rows if microseconds(row, fastest_peer(row)) > LONG_US]
        table.append(
            [*bold(_summary_row(f"All whose peer takes over {LONG_US} µs", long)[:5]), "", ""]
        )
    return markdown(table, text_columns=2)


def ways() -> str:
    table: Table = [["Time of a call, µs", *WAYS.values(), "Peer"]]
    for machine, label in MACHINES.items():
        for row in (each for each in kept_rows(machine) if "cpp" in each["timings"]):
            times = (microseconds(row, name) for name in (*WAYS, fastest_peer(row)))
            table.append([f"{label}, {row['name']}", *(f"{each:,.1f}" for each in times)])
    return markdown(table)


def _summary_row(label: str, rows: Sequence[Report]) -> list[str]:
    names = dict.fromkeys(peer_name(fastest_peer(row)) for row in rows)
    figures = ratio_cells(mean_and_worst([ratio(row) for row in rows]))
    peer = " or ".join(names) if len(names) < 3 else "the fastest"
    return [label, peer, str(len(rows)), *figures, _error(rows, OURS), _error(rows)]


def _error(rows: Iterable[Report], name: str = "") -> str:
    errors = [row["timings"][name or fastest_peer(row)]["error"] for row in rows]
    return "NaN" if None in errors else f"{max(errors):.1g}"


def _floor(row: Report) -> float:
    """The longer of the direct algorithm's arithmetic and of moving each array once."""
    is_ordinary = row.get("portable") or row["kernel"] == "gemm_image"
    tflops = _ORDINARY_CORES if is_ordinary else _RATED[row["precision"]]
    return float(max(row["work"]["flops"] / (1e6 * tflops), row["work"]["bytes"] / (1e3 * _COPY)))
