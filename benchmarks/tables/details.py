"""The full table of one result file, with a row for each shape."""

from collections.abc import Sequence

from benchmarks.tables.markdown import Table, bold, markdown, rate_cell, ratio_cells
from benchmarks.tables.results import LONG_US, OURS, Report, peer_name, read, speedups
from tuner.text import counted

_UNITS = {"gb_per_s": "GB/s", "gflops": "GFLOPS"}


def full_table(name: str) -> str:
    """A member of the report tells its kind. Any other kind brings its own `table`."""
    report = read(name)
    for member, write in _WRITERS.items():
        if member in report:
            return write(report)
    return markdown(report["table"])


def _contest(report: Report) -> str:
    shapes = report["shapes"]
    peers = [name for name in report["geometric_mean"] if name != OURS]
    table = _rates(report, peers)
    for peer in ("cublas", "cudnn"):
        if peer in peers and len(speedups(shapes, peer, only_long=True)) < len(shapes):
            cells = [_short_times(shape, peer) for shape in shapes]
            table = _with_column(table, f"Own µs; {peer_name(peer)} µs", cells)
    winners = [shape["tuning"]["params"].get("ALGORITHM", "") for shape in shapes]
    if any(winners):
        table = _with_column(table, "Winner", winners)
    return f"{markdown(table)}\n\n{_tuning_note(report, peers)}"


def _rates(report: Report, peers: Sequence[str]) -> Table:
    means, shapes = report["geometric_mean"], report["shapes"]
    rate = "gb_per_s" if "copy" in peers else "gflops"
    with_error = any(shape["timings"][OURS]["error"] != 0 for shape in shapes)
    title = f"{report['kernel']}, {_UNITS[rate]}"
    if with_error:
        title += " (error)"
    labels = [peer_name(peer) for peer in peers]
    table: Table = [[title, "Tuned", *labels, *(f"x {label}" for label in labels)]]
    for shape in shapes:
        timings = shape["timings"]
        rates = {name: timing[rate] for name, timing in timings.items()}
        cells = [_figure(timings.get(name), rate, with_error) for name in (OURS, *peers)]
        ratios = [f"{rates[OURS] / rates[name]:.2f}" if name in rates else "" for name in peers]
        table.append([shape["name"], *cells, *ratios])
    if len(shapes) > 1:
        cells = [rate_cell(means[name]["rate"]) for name in (OURS, *peers)]
        ratios = ratio_cells(means[name]["speedup"] for name in peers)
        table.append(bold(["geometric mean", *cells, *ratios]))
    return table


def _figure(timing: Report | None, rate: str, with_error: bool) -> str:
    if timing is None:
        return ""
    if not with_error:
        return rate_cell(timing[rate])
    error = "NaN" if timing["error"] is None else f"{timing['error']:.1g}"
    return f"{rate_cell(timing[rate])} ({error})"


def _short_times(shape: Report, peer: str) -> str:
    own, theirs = (1e3 * each["time_ms"] for each in (shape["tuning"], shape["timings"][peer]))
    return "" if theirs > LONG_US else f"{own:.1f}; {theirs:.1f}"


def _with_column(table: Table, title: str, cells: Sequence[str]) -> Table:
    """A last row of means gets an empty cell."""
    return [[*row, cell] for row, cell in zip(table, [title, *cells, ""], strict=False)]


def _tuning_note(report: Report, peers: Sequence[str]) -> str:
    shapes = report["shapes"]
    options = f"--budget {report['budget']}"
    if report["precision"] != "fp32":
        options += f" --precision {report['precision']}"
    if report.get("portable"):
        options += " --portable"
    if report.get("max_error"):
        options += f" --max-error {report['max_error']}"
    trials = sum(sum(shape["tuning"]["trials"].values()) for shape in shapes)
    seconds = report["tuning_seconds"]
    note = f"With `{options}`, tuning took {seconds:.0f} s for {counted(trials, 'trial')}."
    for peer in peers:
        searched = sum(shape["timings"].get(peer, {}).get("search_seconds", 0) for shape in shapes)
        if searched:
            note += f" {peer_name(peer)} searched for {searched:,.0f} s."
    return note


def _routines(report: Report) -> str:
    table: Table = [["Family", "Routine", "Sizes", "Stock, µs", "x stock"]]
    for each in report["routines"]:
        sizes = " x ".join(map(str, each["shape"].values()))
        figures = f"{1e3 * each['stock_time_ms']:,.1f}", f"{each['speed_up']:.2f}"
        table.append([each["family"], each["routine"], sizes, *figures])
    return markdown(table)


def _nearest(report: Report) -> str:
    kinds = ("nearest", "default")
    table: Table = [["Share of the tuned speed", *kinds]]
    for shape in report["shapes"]:
        table.append([shape["name"], *(f"{shape['timings'][k]['share']:.2f}" for k in kinds)])
    means = (report["share_of_tuned"][kind]["geometric_mean"] for kind in kinds)
    return markdown([*table, bold(["geometric mean", *ratio_cells(means)])])


def _runtime(report: Report) -> str:
    large = report["large_database"]
    costs: Table = [["Time, s", "pyopencl", "tuner", "More"]]
    costs.append(["A new process, to its first result", *report["start_s"].values()])
    lookups: Table = [
        [f"{large['records']:,} records and {large['trials']:,} trials", "Time"],
        ["Exact lookup of a new shape", f"{large['exact_ms']} ms"],
        ["Nearest match of a new shape", f"{large['nearest_ms']} ms"],
        ["A process's first nearest match", f"{large['first_nearest_ms']} ms"],
        ["`tune show`", f"{large['show_s']} s"],
    ]
    return f"{markdown(costs)}\n\n{markdown(lookups)}"


def _calls(report: Report) -> str:
    table: Table = [["Host time, µs", "pyopencl", "Bound call", "x pyopencl", "Ordinary call"]]
    for name, times in report["host_us"].items():
        bare, bound, ordinary = times.values()
        cells = f"{bare:.1f}", f"{bound:.1f}", f"{bound / bare:.2f}", f"{ordinary:.1f}"
        table.append([f"`ops.{name}`", *cells])
    return (
        f"{markdown(table)}\n\n"
        "The {sizes} sizes needed {compiles} compilations, which took {compiling_ms:,.0f} ms. "
        "Each other first call added {median_ms} ms at the median and {most_ms} ms at most; "
        "{over_1_ms} added over 1 ms."
    ).format_map(report["new_sizes"])


_WRITERS = {
    "geometric_mean": _contest,
    "share_of_tuned": _nearest,
    "start_s": _runtime,
    "host_us": _calls,
    "routines": _routines,
}
