"""python -m benchmarks.clblast_tuning KERNEL SHAPES.csv: CLBlast before and after tuning.

Tunes from nothing, then times the stock library, ours and its own tuner's winner in turns, each
in a copy of the library that the others' overrides do not reach.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyopencl as cl
import pyopencl.array

from benchmarks import harness
from benchmarks.cases import Case
from benchmarks.contest import CPU_PACE, GPU_PACE, Contender, compete
from benchmarks.output import device_json, exit_code, result_path, write_result
from benchmarks.tables.results import OURS
from tuner.clblast.calls import arguments_of
from tuner.clblast.families import FAMILIES, PREFIX, STOCK, Overrides, overrides_of
from tuner.clblast.library import Library, choose_library, library_hash, library_path
from tuner.definition import Kernel
from tuner.definition.parameters import ALGORITHM
from tuner.definition.problem import make_problem
from tuner.definition.registry import find_kernel
from tuner.devices.discovery import select_device
from tuner.formats.tables.shapes import read_shapes

_THEIRS = "its own tuner"
_FAMILIES = ("xconvgemm", "xgemm", "xgemm_direct", "gemm_routine", "copy", "transpose")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=_FAMILIES, type=lambda name: name.removeprefix(PREFIX))
    parser.add_argument("shapes", type=Path, help="a CSV file of shapes")
    parser.add_argument("--theirs", type=Path, nargs="+", default=[], help="its tuner's JSON files")
    parser.add_argument("--device", default=os.environ.get("TUNER_DEVICE", "0"))
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--budget", default="120s", help="tuning time in all")
    parser.add_argument("--library", type=Path)
    parser.add_argument("--output", type=Path, help="default: results/clblast-FAMILY-DEVICE.json")
    parser.add_argument("--keep-db", type=Path, help="copy the tuned database to this file")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tuner-benchmark-") as folder:
        harness.start_from_nothing(Path(folder))
        choose_library(library_path(arguments.library))
        report = _benchmark(arguments)
        if arguments.keep_db:
            harness.keep_database(arguments.keep_db)
    subject = f"clblast-{arguments.family}"
    output = arguments.output or result_path(subject, report["device"]["name"])
    write_result(output, report)
    for row in report["table"]:
        print(*row, sep="\t")
    print(report["settings"], report["tuning"]["trials"], sep="\n")
    print(f"correct: {report['all_correct']}; tuned in {report['tuning_seconds']} s; see {output}")
    return 0 if report["all_correct"] else 1


def _benchmark(arguments: argparse.Namespace) -> dict[str, Any]:
    kernel = find_kernel(PREFIX + arguments.family)
    entries = read_shapes(arguments.shapes, kernel, arguments.precision)
    if any(0 in map(entry.shape.values.get, ("aligned", "beta_zero")) for entry in entries):
        raise SystemExit("this benchmark needs aligned=1 and beta_zero=1; change the shapes")
    theirs = _their_winners(arguments.theirs)
    [tuned], seconds = harness.tune(
        kernel.name,
        **{name: getattr(arguments, name) for name in ("shapes", "device", "precision", "budget")},
    )
    settings = {STOCK: {}, OURS: overrides_of(FAMILIES[arguments.family], tuned["params"])}
    settings |= {_THEIRS: theirs} if theirs else {}
    local = select_device(arguments.device)
    context = cl.Context([local.handle])  # named, since Intel's queues do not keep theirs alive
    device, queue = local.description, cl.CommandQueue(context)
    libraries = {name: Library.private_copy(library_path()) for name in settings}
    rows = []
    for entry in entries:
        problem = make_problem(kernel, entry.shape, seed=1)  # not the data it was tuned on
        case = Case(kernel, entry.shape, problem, device, queue)
        field = [_contender(n, libraries[n], settings[n], kernel, case) for n in settings]
        timings = compete(field, problem.error_limit, CPU_PACE if device.is_cpu else GPU_PACE)
        name = entry.name or str(entry.shape)
        rows.append({"name": name, "shape": entry.shape.canonical, "timings": timings})
    timed: list[Any] = [row["timings"] for row in rows]
    return {
        "kernel": kernel.name,
        "precision": arguments.precision,
        "device": device_json(device),
        "library": {"file": library_path().name, "hash": library_hash()},
        "budget": arguments.budget,
        "tuning_seconds": round(seconds, 1),
        "tuning": {key: tuned[key] for key in ("time_ms", "default_time_ms", "trials", "ending")},
        "settings": settings,
        "all_correct": all(each["correct"] for timings in timed for each in timings.values()),
        "shapes": rows,
        "table": _table(kernel.name, rows),
    }


def _their_winners(files: list[Path]) -> Overrides:
    """For each family, the fastest of all its stages."""
    best: dict[str, tuple[float, dict[str, int]]] = {}
    for file in files:
        document = json.loads(file.read_text())
        family = FAMILIES[document["kernel_family"].rstrip("0123456789").rstrip("_")]
        time_ms = min(result["time"] for result in document["results"])
        values = dict(pair.split("=") for pair in document["best_parameters"].split())
        if family.name not in best or time_ms < best[family.name][0]:
            best[family.name] = time_ms, {name: int(values[name]) for name in family.safe}
    return {name: values for name, (_, values) in best.items()}


def _contender(
    name: str, library: Library, overrides: Overrides, kernel: Kernel, case: Case
) -> Contender:
    problem, queue = case.problem, case.queue
    [step] = kernel.plan({ALGORITHM: STOCK}, case.shape, case.device).steps
    setting = step.call
    assert setting is not None
    library.override(queue.device, setting.precision, overrides | setting.overrides)
    [output] = problem.outputs
    inputs = [each for each in problem.arrays if each != output]
    arrays = {each: pyopencl.array.to_device(queue, problem.values[each]) for each in inputs}
    values = {**problem.values, **{each: array.data for each, array in arrays.items()}}
    values |= {f"{each}_offset": 0 for each in problem.arrays}
    call = partial(library.call, setting.routine, setting.precision, queue)
    prepared: list[object] = []

    def run(out: Any) -> None:
        if not prepared:
            prepared.extend(arguments_of(step, values | {output: out.data}))
        call(prepared)

    assert problem.expected is not None
    expected = problem.expected[output]
    out = case.on_device(case.start())
    return replace(case.contender(name, out, [partial(run, out)]), expected=expected)


def _table(kernel: str, rows: list[dict[str, Any]]) -> list[list[str]]:
    peers = [name for name in rows[0]["timings"] if name != OURS]
    names = [OURS, *peers]
    unit = "GFLOPS" if rows[0]["timings"][STOCK]["gflops"] else "GB/s"
    rates = [[_rate_of(row["timings"][name]) for name in names] for row in rows]
    means = [statistics.geometric_mean(column) for column in zip(*rates, strict=True)]

    def cells(label: str, own: list[float]) -> list[str]:
        shown = (f"{rate:,.0f}" if rate >= 100 else f"{rate:.1f}" for rate in own)
        return [label, *shown, *(f"{own[0] / other:.2f}" for other in own[1:])]

    return [
        [f"{kernel}, {unit}", "Tuned", *peers, *(f"x {name}" for name in peers)],
        *(cells(row["name"], own) for row, own in zip(rows, rates, strict=True)),
        [f"**{cell}**" for cell in cells("geometric mean", means)],
    ]


def _rate_of(timing: dict[str, Any]) -> float:
    return float(timing["gflops"] or timing["gb_per_s"])


if __name__ == "__main__":
    sys.exit(exit_code(main))
