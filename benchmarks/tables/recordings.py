"""The tables of recorded programs, from the results of benchmarks.recording and layer_cost."""

import statistics
from collections.abc import Sequence

from benchmarks.tables.markdown import Table, markdown
from benchmarks.tables.results import CPU, H100, MACHINES, Report, read


def applications() -> str:
    table: Table = [
        ["Program", "Recorded at", "Run at", "Kernel time", "Worst", "Kept", "Added ms", "Allowed"]
    ]
    for machine in (H100, CPU):
        for name, program in read("recording", machine)["programs"].items():
            own = [run for run in program["runs"] if run["size"] in program["recorded"]]
            runs = [run for run in program["runs"] if run not in own and not run["own_seconds"]]
            if not runs:
                continue
            kept = [
                share for run in runs for each in own if (share := _kept(each, run)) is not None
            ]
            added = (max(run["added_seconds"][n] for run in runs) for n in ("layer", "command"))
            table.append(
                [
                    f"{name}, {MACHINES[machine]}",
                    _sizes(program["recorded"]),
                    _sizes([run["size"] for run in runs]),
                    f"{min(kernel_time(run)[0] for run in runs):.2f}",
                    f"{min(kernel_time(run)[1] for run in runs):.2f}",
                    f"{min(kept):.0%}" if kept else "-",
                    ", ".join(f"{1e3 * each:.0f}" for each in added),
                    f"{20 + 20 * min(run['plain_seconds'] for run in runs):.0f}",
                ]
            )
    return markdown(table)


def loops() -> str:
    table: Table = [["Program", "Recorded at", "Run at", "Plain ms", "Applied ms", "Speed-up"]]
    for name, (program, plain, applied) in _loop_times().items():
        sizes = program["recorded"][0], program["runs"][0]["size"]
        table.append([name, *sizes, f"{plain:.2f}", f"{applied:.2f}", f"{plain / applied:.2f}"])
    mean = statistics.geometric_mean(loop_speedups())
    return markdown([*table, ["Geometric mean", "", "", "", "", f"{mean:.2f}"]])


def loop_speedups() -> list[float]:
    return [plain / applied for _, plain, applied in _loop_times().values()]


def layer_cost() -> str:
    table: Table = [["Added to a launch, µs", "Passes through", "Replaced"]]
    for machine, name in MACHINES.items():
        if added := read("recording", machine).get("added_microseconds"):
            table.append([name, *(f"{added[n]:.2f}" for n in ("passes_through", "replaced"))])
    return markdown(table)


def kernel_time(run: Report) -> tuple[float, float]:
    """The speed-up of all launches together, and that of the worst kernel."""
    kernels = run["kernels"]
    saved = sum(each["replaced"] - each["winners"] for each in kernels)
    total = sum(each["own"] for each in kernels)
    ratios = [each["replaced"] / each["winners"] for each in kernels if each["winners"]]
    return total / (total - saved), min([1.0, *ratios])


def _loop_times() -> dict[str, tuple[Report, float, float]]:
    programs = read("recording", H100)["programs"]
    timers = {name: each["runs"][0]["own_seconds"] for name, each in programs.items()}
    return {
        name: (programs[name], 1e3 * own["plain"], 1e3 * own["command"])
        for name, own in timers.items()
        if own
    }


def _kept(recorded: Report, other: Report) -> float | None:
    """Of the time that is replaced at the recorded size, the share that still is at the other.

    Only kernels that have the same source and options at both sizes count.
    """
    shares = {each["name"]: each["applied"] / each["own"] for each in other["kernels"]}
    times = {k["name"]: k["applied"] for k in recorded["kernels"] if k["name"] in shares}
    total = sum(times.values())
    return sum(shares[name] * each for name, each in times.items()) / total if total else None


def _sizes(sizes: Sequence[str]) -> str:
    return ", ".join(size.replace(" ", " x ") for size in sizes)
