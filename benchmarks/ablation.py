"""python -m benchmarks.ablation DATABASE: what single parameters are worth, family by family.

Each stored winner races against itself with one parameter changed, so a figure is what a wrong
fixed value would cost. A winner with no such parameter is first replaced by the fastest trial
that has it.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.output import write_result
from tuner.definition.parameters import Params
from tuner.definition.problem import make_problem
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space
from tuner.devices.discovery import select_device
from tuner.measure.backend import CandidateError
from tuner.measure.evaluator import Evaluator
from tuner.measure.opencl import OpenCLBackend
from tuner.measure.statistics import paired_ratio
from tuner.store.reader import Reader

PARAMETERS = ("RELAX_WORKGROUP_SIZE", "SUBGROUP_SIZE")
_RACE_SECONDS = 1.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", type=Path, help="as left by `tune all`")
    parser.add_argument("--device")
    parser.add_argument("--output", type=Path, required=True)
    arguments = parser.parse_args()
    local = select_device(arguments.device)
    device, rows = local.description, []
    with Reader(arguments.database) as reader, OpenCLBackend(device, local.twin) as backend:
        # Of a family's shapes, the one with the most modes set has the most algorithms on offer.
        stored = sorted(reader.records(device=device), key=lambda record: len(record.key.shape))
        records = {record.key.kernel: record for record in stored}
        for name, record in sorted(records.items()):
            kernel = find_kernel(name)
            shape = kernel.shape(record.key.shape, record.key.precision)
            space = Space(kernel, shape, device, everything=True)
            timed = [trial for trial in reader.trials(record.key) if trial.time_ms]
            ranked = [
                record.params,
                *(t.params for t in sorted(timed, key=lambda t: t.time_ms or 0)),
            ]
            ranked += [grid.params(row) for grid in space.grids for row in grid.starts()]
            for row in _measure(backend, space, ranked):
                rows.append({"kernel": name, "shape": shape.canonical} | row)
                print(rows[-1], flush=True)
    report = {"device": device.label, "driver": device.driver, "rows": rows, "table": table(rows)}
    write_result(arguments.output, report)


def table(rows: list[dict[str, Any]]) -> list[list[str]]:
    cells: dict[str, dict[str, str]] = {}
    for row in rows:
        text = ", ".join(f"{value}: {ratio:.2f}" for value, ratio in row["relative_time"].items())
        cells.setdefault(row["kernel"], {})[row["parameter"]] = text
    body = [
        [kernel, *(each.get(name, "") for name in PARAMETERS)] for kernel, each in cells.items()
    ]
    return [["Family", *(f"`{name}`" for name in PARAMETERS)], *body]


def _measure(
    backend: OpenCLBackend, space: Space, ranked: list[Params]
) -> Iterator[dict[str, Any]]:
    bench = backend.open(make_problem(space.kernel, space.shape), space.plan(space.default))
    evaluator = Evaluator(backend, bench)
    for name in PARAMETERS:
        base = next((params for params in ranked if name in params and space.point(params)), None)
        if base is None:
            continue
        grid = next(grid for grid in space.grids if grid.row(base))
        variants = {value: base | {name: value} for value in grid.values[grid.names.index(name)]}
        plans = {value: space.plan(each) for value, each in variants.items() if space.point(each)}
        for plan in plans.values():
            backend.submit(plan)
        while backend.next_built(None):
            pass
        for value, plan in list(plans.items()):
            try:
                evaluator.check(plan)
            except CandidateError:
                del plans[value]
        runners = evaluator.race(list(plans.values()), _RACE_SECONDS)
        samples = {runner.plan.hash: runner.samples for runner in runners}
        ratios = {v: paired_ratio(samples[p.hash], runners[0].samples) for v, p in plans.items()}
        relative = {value: round(ratio.median, 3) for value, ratio in ratios.items()}
        yield {"parameter": name, "is_winner": base is ranked[0], "relative_time": relative}
    bench.close()


if __name__ == "__main__":
    main()
