"""The tables of docs/benchmarks.md: one for each subject, with the worst case beside the mean."""

from collections.abc import Callable

from benchmarks.tables import recordings
from benchmarks.tables.markdown import Table, markdown, rate_cell, ratio_cells
from benchmarks.tables.results import (
    CPU,
    DATA_MOVERS,
    H100,
    LONG_US,
    MACHINES,
    OURS,
    mean_and_worst,
    peer_name,
    read,
    rows_of,
    speedups,
    stored_speedups,
)

_CONTEST_HEADER = ("Case", "Compared with", "Mean", "Worst", "Our rate", "Our error")


def _contest(case: str, subject: str, machine: str, *peers: str) -> Table:
    """A row for each peer. Only the first names the case and gives our own figures."""
    report = read(subject, machine)
    means = report["geometric_mean"]
    unit = "GB/s" if "copy" in means else "GFLOPS"
    error = max(shape["timings"][OURS]["error"] for shape in report["shapes"])
    first, *others = ([peer_name(p), *ratio_cells(stored_speedups(report, p))] for p in peers)
    ours = f"{rate_cell(means[OURS]['rate'])} {unit}", f"{error:.1g}"
    rows: Table = [[f"{MACHINES[machine]}, {case}", *first, *ours]]
    return [*rows, *(["", *cells, "", ""] for cells in others)]


def _with_long_shapes(case: str, subject: str, peer: str) -> Table:
    """Adds a row for the shapes that the cost of a launch does not decide."""
    ratios = speedups(read(subject, H100)["shapes"], peer, only_long=True)
    label = f"{peer_name(peer)} above {LONG_US} µs"
    long_shapes = ["", label, *ratio_cells(mean_and_worst(ratios)), "", ""]
    return [*_contest(case, subject, H100, peer), long_shapes]


def _convolution() -> str:
    table: Table = [
        _CONTEST_HEADER,
        *_contest("fp32", "convgemm", H100, "cudnn"),
        *_with_long_shapes("tf32", "convgemm-tf32", "cudnn"),
        *_with_long_shapes("fp16", "convgemm-fp16", "cudnn"),
        *_contest("bf16x3", "convgemm-bf16x3", H100, "cudnn"),
        *_contest("`--portable`", "convgemm-portable", H100, "cudnn", "clblast"),
        *_contest("batch 1", "convgemm-batch1", H100, "cudnn", "clblast"),
        *_contest("depthwise", "convgemm-depthwise", H100, "pytorch", "copy"),
        *_contest("batch 1", "convgemm", CPU, "onnxruntime"),
    ]
    return markdown(table, text_columns=2)


def _products() -> str:
    table: Table = [
        _CONTEST_HEADER,
        *_contest("fp32", "gemm", H100, "cublas", "clblast"),
        *_with_long_shapes("tf32", "gemm-tf32", "cublas"),
        *_with_long_shapes("fp16", "gemm-fp16", "cublas"),
        *_with_long_shapes("bf16", "gemm-bf16", "cublas"),
        *_contest("fp32", "gemm", CPU, "numpy"),
        *_contest("three shapes", "beam", CPU, "tinygrad"),
        *_contest("4-bit weights", "gemm_quantized-fp16", H100, "cublas", "copy"),
        *_contest("4-bit weights", "gemm_quantized", CPU, "onnxruntime", "copy"),
        *_contest("`gemm_image`", "gemm_image", H100, "opencv-choice"),
        *_contest("`gemm_image`", "gemm_image", CPU, "opencv-choice"),
    ]
    return markdown(table, text_columns=2)


def _data_movement() -> str:
    table: Table = [_CONTEST_HEADER]
    for family in DATA_MOVERS:
        means = read(family, H100)["geometric_mean"]
        peers = [peer for peer in ("copy", "clblast") if peer in means]
        table += _contest(f"`{family}`", family, H100, *peers)
    table += _contest("`binary`", "binary", CPU, "copy")
    return markdown(table, text_columns=2)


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
    untuned = read("nearest", H100)["share_of_tuned"]
    for kind, case in (("nearest", "nearest match"), ("default", "default configuration")):
        shares = [untuned[kind]["geometric_mean"], untuned[kind]["least"]]
        table.append([f"An untuned layer, {case}", *ratio_cells(shares)])
    shares = [1 / float(row["Ratio"]) for row in rows_of(read("fused", H100))]
    table.append(["A layer with a fused bias and ReLU", *ratio_cells(mean_and_worst(shares))])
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
    "convolution": _convolution,
    "products": _products,
    "data movement": _data_movement,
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
