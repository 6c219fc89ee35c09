"""The full table of one result file, with a row for each shape."""

from benchmarks.tables import wide
from benchmarks.tables.markdown import Table, markdown
from benchmarks.tables.results import Report, read


def full_table(name: str) -> str:
    """A member of the report tells its kind. Any other kind brings its own `table`."""
    report = read(name)
    if name.startswith("wide-"):
        return wide.full_table(report)
    for member, write in _WRITERS.items():
        if member in report:
            return write(report)
    return markdown(report["table"])


def _routines(report: Report) -> str:
    table: Table = [["Family", "Routine", "Sizes", "Stock, µs", "x stock"]]
    for each in report["routines"]:
        sizes = " x ".join(map(str, each["shape"].values()))
        figures = f"{1e3 * each['stock_time_ms']:,.1f}", f"{each['speed_up']:.2f}"
        table.append([each["family"], each["routine"], sizes, *figures])
    return markdown(table)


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
    "start_s": _runtime,
    "host_us": _calls,
    "routines": _routines,
}
