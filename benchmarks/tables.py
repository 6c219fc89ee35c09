"""python -m benchmarks.tables: rewrites the figures of docs/benchmarks.md and the README.

A table stands between `<!-- results/NAME.json -->` and `<!-- end -->`. A result of a kind not
known here brings its own `table`, whose first row is the header.
"""

import json
import re
import statistics
from collections.abc import Sequence
from typing import Any

from benchmarks.headlines import LONG_US, first_run, headlines, long_ratios
from benchmarks.output import ROOT

PAGES = (ROOT / "docs" / "benchmarks.md", ROOT / "README.md")
Table = list[Sequence[object]]
_BLOCK = re.compile(r"<!-- (results/\S+\.json|headlines|first run) -->\n.*?<!-- end -->", re.DOTALL)
_OURS = "tuner"
_NAMES = {
    "clblast": "CLBlast",
    "cudnn": "cuDNN",
    "cublas": "cuBLAS",
    "pytorch": "PyTorch",
    "numpy": "OpenBLAS",
    "onnxruntime": "ONNX Runtime",
}


def refreshed(page: str) -> str:
    return _BLOCK.sub(lambda match: f"<!-- {match[1]} -->\n{_block(match[1])}\n<!-- end -->", page)


def _block(name: str) -> str:
    if name == "first run":
        return f"```\n{first_run()}```"
    if name == "headlines":
        return _markdown([("", ""), *headlines()], alignment="---")
    report = json.loads((ROOT / name).read_text())
    kind = next((kind for member, kind in _KINDS.items() if member in report), None)
    return kind(report) if kind else _markdown(report["table"])


def _contest(report: dict[str, Any]) -> str:
    means, shapes = report["geometric_mean"], report["shapes"]
    peers = [name for name in means if name != _OURS]
    rate = "gb_per_s" if "copy" in peers else "gflops"
    labels = [_NAMES.get(name, name) for name in peers]
    unit = {"gb_per_s": "GB/s", "gflops": "GFLOPS"}[rate]
    inexact = any(shape["timings"][_OURS]["error"] != 0 for shape in shapes)
    title = f"{report['kernel']}, {unit}" + " (error)" * inexact
    table: Table = [[title, "Tuned", *labels, *(f"x {n}" for n in labels)]]
    for shape in shapes:
        timings = shape["timings"]
        rates = {name: timing[rate] for name, timing in timings.items()}
        cells = [_figure(timings.get(name), rate, inexact) for name in (_OURS, *peers)]
        ratios = [f"{rates[_OURS] / rates[name]:.2f}" if name in rates else "" for name in peers]
        table.append([shape["name"], *cells, *ratios])
    if len(shapes) > 1 and (rate == "gflops" or report["kernel"] == "convgemm"):
        cells = [_rate(means[name]["rate"]) for name in (_OURS, *peers)]
        ratios = [f"{means[name]['speedup']:.2f}" for name in peers]
        table.append([f"**{cell}**" for cell in ("geometric mean", *cells, *ratios)])
    summary = ""
    for peer, label in zip(peers, labels, strict=True):
        if peer in ("cublas", "cudnn") and len(long := long_ratios(report, peer)) < len(shapes):
            cells = [_short_times(shape, peer) for shape in shapes]
            table = _with_column(table, f"Own µs; {label} µs", cells)
            summary = (
                f" On the {len(long)} shapes where {label} takes over {LONG_US} µs, the ratio is "
                f"{statistics.geometric_mean(long):.2f}, and at least {min(long):.2f}."
            )
    winners = [shape["tuning"]["params"].get("ALGORITHM", "") for shape in shapes]
    if any(winners):
        table = _with_column(table, "Winner", winners)
    options = report["budget"] + " --portable" * report.get("portable", False)
    options += f" --max-error {report['max_error']}" if report.get("max_error") else ""
    trials = sum(sum(shape["tuning"]["trials"].values()) for shape in shapes)
    error = max(shape["timings"][_OURS]["error"] for shape in shapes)
    searches = "".join(
        f" {label} searched for {seconds:,.0f} s."
        for name, label in zip(peers, labels, strict=True)
        if (seconds := sum(s["timings"].get(name, {}).get("search_seconds", 0) for s in shapes))
    )
    return (
        f"{_markdown(table)}\n\nWith `--budget {options}`, tuning took "
        f"{report['tuning_seconds']:.0f} s for {trials:,} trial{'s' * (trials != 1)}. "
        f"Largest error: {error:.1g}.{searches}{summary}"
    )


def _short_times(shape: dict[str, Any], peer: str) -> str:
    own, theirs = (1e3 * each["time_ms"] for each in (shape["tuning"], shape["timings"][peer]))
    return "" if theirs > LONG_US else f"{own:.1f}; {theirs:.1f}"


def _with_column(table: Table, title: str, cells: Sequence[str]) -> Table:
    return [[*row, cell] for row, cell in zip(table, [title, *cells, ""], strict=False)]


def _routines(report: dict[str, Any]) -> str:
    table: Table = [["Family", "Routine", "Sizes", "Stock, µs", "x stock"]]
    for each in report["routines"]:
        sizes = " x ".join(map(str, each["shape"].values()))
        figures = f"{1e3 * each['stock_time_ms']:,.1f}", f"{each['speed_up']:.2f}"
        table.append([each["family"], each["routine"], sizes, *figures])
    return _markdown(table)


def _nearest(report: dict[str, Any]) -> str:
    kinds = ("nearest", "default")
    table: Table = [["Share of the tuned speed", *kinds]]
    for shape in report["shapes"]:
        table.append([shape["name"], *(f"{shape['timings'][k]['share']:.2f}" for k in kinds)])
    means = (report["share_of_tuned"][kind]["geometric_mean"] for kind in kinds)
    return _markdown([*table, ["**geometric mean**", *(f"**{mean:.2f}**" for mean in means)]])


def _runtime(report: dict[str, Any]) -> str:
    large = report["large_database"]
    costs: Table = [["Time, s", "pyopencl", "tuner", "More"]]
    costs.append(["A new process, to its first result", *report["start_s"].values()])
    lookups: Table = [
        [f"{large['records']:,} records and {large['trials']:,} trials", "Time"],
        ["Exact lookup of a new shape", f"{large['exact_ms']} ms"],
        ["Nearest match of a new shape", f"{large['nearest_ms']} ms"],
        ["A process's first nearest match", f"{large['first_nearest_ms']} ms"],
        ["`tune show`", f"{large['show_s']} s"],
        ["The first `tune show` after a definition changes", f"{large['first_show_s']} s"],
    ]
    return f"{_markdown(costs)}\n\n{_markdown(lookups)}"


def _calls(report: dict[str, Any]) -> str:
    table: Table = [["Host time, µs", "pyopencl", "Bound call", "x pyopencl", "Ordinary call"]]
    for name, times in report["host_us"].items():
        bare, bound, ordinary = times.values()
        cells = f"{bare:.1f}", f"{bound:.1f}", f"{bound / bare:.2f}", f"{ordinary:.1f}"
        table.append([f"`ops.{name}`", *cells])
    return (
        f"{_markdown(table)}\n\n"
        "The {sizes} sizes needed {compiles} compilations, which took {compiling_ms:,.0f} ms. "
        "Each other first call added {median_ms} ms at the median and {most_ms} ms at most; "
        "{over_1_ms} added over 1 ms."
    ).format_map(report["new_sizes"])


def _figure(timing: dict[str, Any] | None, rate: str, with_error: bool) -> str:
    if timing is None:
        return ""
    error = "NaN" if timing["error"] is None else f"{timing['error']:.1g}"
    return _rate(timing[rate]) + f" ({error})" * with_error


def _rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def _markdown(table: Table, alignment: str = "---:") -> str:
    header, *rows = table
    ruler = ["---", *[alignment] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ruler, *rows))


_KINDS = {
    "geometric_mean": _contest,
    "share_of_tuned": _nearest,
    "start_s": _runtime,
    "host_us": _calls,
    "routines": _routines,
}

if __name__ == "__main__":
    for path in PAGES:
        path.write_text(refreshed(path.read_text()))
