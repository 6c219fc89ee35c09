"""The tables of docs/benchmarks.md: one for each subject, with the worst case beside the mean."""

from collections.abc import Callable

from benchmarks.tables import recordings, wide
from benchmarks.tables.markdown import Table, markdown, ratio_cells
from benchmarks.tables.results import (
    CPU,
    H100,
    MACHINES,
    OURS,
    mean_and_worst,
    read,
    rows_of,
    speedups,
)


def _model() -> str:
    report = read("model-resnet50", H100)
    worst = min(speedups(report["layers"], "cudnn"))
    table: Table = [
        ["Tuned in", "Our sum, ms", "cuDNN's sum, ms", "Speed-up", "Worst layer"],
        [
            f"{report['tuning_seconds']:.0f} s",
            *(f"{report['sum_ms'][name]:.3f}" for name in (OURS, "cudnn")),
            *ratio_cells([report["speedup"], worst]),
        ],
    ]
    return markdown(table)


def _transformer() -> str:
    table: Table = [["Case", "Tokens", "Our time, ms", "ONNX Runtime, ms", "Ratio of times"]]
    for case, subject in (("Untuned", "minilm"), ("`--tune 20`", "minilm-tuned")):
        table += [[case, *row.values()] for row in rows_of(read(subject, CPU))]
    return markdown(table)


def _other_shapes() -> str:
    table: Table = [["Case", "Mean", "Worst"]]
    for family in ("gemm", "convgemm"):
        ranges = read(f"ranges-{family}", H100)["ranges"]
        shares = [size["share"] for each in ranges for size in each["sizes"]]
        table.append([f"A size in a `{family}` range", *ratio_cells(mean_and_worst(shares))])
    own = [row[1] for row in read("own-range", CPU)["table"][1:-1]]
    table.append(["A size in a user's range of two fields, CPU", *ratio_cells(mean_and_worst(own))])
    shares = [each["share"] for each in read("untuned", CPU)["shapes"]]
    table.append(["An untuned shape, CPU", *ratio_cells(mean_and_worst(shares))])
    return markdown(table)


def _calls() -> str:
    reports = [read("calls", machine) for machine in MACHINES]
    table: Table = [["Host time", *MACHINES.values()]]
    for kind, label in (
        ("bare", "pyopencl"),
        ("bound", "Bound call"),
        ("ordinary", "Ordinary call"),
    ):
        times = [[each[kind] for each in report["host_us"].values()] for report in reports]
        table.append([label, *(f"{min(each):.1f} to {max(each):.1f} µs" for each in times)])
    for label, cell in (
        ("Compilations for all the new sizes", "{compiles} in {compiling_ms:,.0f} ms"),
        ("Any other first call adds, at the median", "{median_ms} ms"),
        ("The same, at worst", "{most_ms} ms"),
    ):
        table.append([label, *(cell.format_map(report["new_sizes"]) for report in reports)])
    return markdown(table)


def _clblast() -> str:
    def against(family: str, setting: str) -> list[float]:
        return speedups(read(f"clblast-{family}", H100)["shapes"], setting)

    routines = [each["speed_up"] for each in read("clblast", H100)["routines"]]
    tuners = [float(row["Ours, x its"]) for row in rows_of(read("clblast-tuners", CPU))]
    cases = (
        ("H100, `xconvgemm`", "stock", against("xconvgemm", "stock")),
        ("", "its own tuner", against("xconvgemm", "its own tuner")),
        ("H100, `xgemm`", "stock", against("xgemm", "stock")),
        ("H100, the whole library", "stock", routines),
        ("CPU, four families", "its own tuners", tuners),
    )
    rows = ([case, peer, *ratio_cells(mean_and_worst(ratios))] for case, peer, ratios in cases)
    return markdown([["Case", "Compared with", "Mean", "Worst"], *rows], text_columns=2)


def _gate() -> str:
    table: Table = [["Machine", "Record", "Verdicts", "`ok`", "`slower`", "Other"]]
    for machine, name in MACHINES.items():
        rows = rows_of(read("gate", machine))
        for change in dict.fromkeys(row["Record"].partition(", ")[2] for row in rows):
            alike = [row for row in rows if row["Record"].endswith(change)]
            ok, slower = (sum(row[verdict] for row in alike) for verdict in ("ok", "slower"))
            other = sum(row["faster"] + row["wrong"] + row["inconclusive"] for row in alike)
            table.append([name, change, ok + slower + other, ok, slower, other])
    return markdown(table, text_columns=2)


def _native_worker() -> str:
    ratios = [plan["ratio"] for plan in read("native", H100)["plans"]]
    row = [len(ratios), f"{min(ratios):.3f}", f"{max(ratios):.3f}"]
    return markdown([["Plans", "Lowest ratio of times", "Highest"], row])


SUMMARIES: dict[str, Callable[[], str]] = {
    "wide H100": lambda: wide.summary(H100),
    "wide CPU": lambda: wide.summary(CPU),
    "ways": wide.ways,
    "model": _model,
    "transformer": _transformer,
    "other shapes": _other_shapes,
    "calls": _calls,
    "recorded applications": recordings.applications,
    "recorded loops": recordings.loops,
    "layer cost": recordings.layer_cost,
    "clblast": _clblast,
    "gate": _gate,
    "native worker": _native_worker,
}
