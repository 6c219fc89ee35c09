"""python -m benchmarks.fleet SPACE.csv: how the rate of trials grows with a cluster's workers.

Each Dask worker stands for a machine whose device replays a recorded space, with a fixed delay a
trial, and gets one search. All else is the product's: agents, search, relay and SQLite file.
"""

import argparse
import logging
import os
import tempfile
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from benchmarks.output import ROOT, write_result
from tuner.definition.plan import Plan
from tuner.definition.registry import builtin_kernels
from tuner.definition.shape import Field, Shape
from tuner.definition.space import Space
from tuner.fleet.cluster import Cluster
from tuner.fleet.executor import FleetExecutor
from tuner.fleet.link import Fleet, Slot
from tuner.formats.tables.spaces import read_space
from tuner.measure.backend import CandidateError
from tuner.measure.recorded import RECORDED_DEVICE, RecordedBackend, Timings
from tuner.measure.remote import Located
from tuner.measure.workers import Limits
from tuner.store.reader import Reader
from tuner.tuning.budget import key_of, unobserved
from tuner.tuning.campaign import Campaign, Display, Note, Report, run_campaign
from tuner.tuning.request import Request
from tuner.tuning.simulation import RecordedSpace
from tuner.tuning.task import Task

RESULT = ROOT / "results" / "fleet.json"


class DelayedBackend(RecordedBackend):
    def __init__(self, timings: Timings, delay: float) -> None:
        super().__init__(timings)
        self._delay, self._seen = delay, set[str]()

    def next_built(self, deadline: float | None) -> tuple[Plan, CandidateError | None] | None:
        built = super().next_built(deadline)
        if built is not None and built[0].hash not in self._seen:  # a finalist is no new trial
            self._seen.add(built[0].hash)
            time.sleep(self._delay)
        return built


@dataclass(frozen=True, eq=False)
class Replay(Task):
    """Its kernel is any that an agent can load; the space comes from the file."""

    path: Path = Path()
    search: int = 0
    delay: float = 0.0

    @classmethod
    def of(cls, path: Path, search: int, delay: float) -> Self:
        return cls(builtin_kernels()[0], {}, RECORDED_DEVICE, path, search, delay)

    @cached_property
    def space(self) -> Space:
        space = RecordedSpace([params for params, _, _ in read_space(self.path).rows])
        fields = [Field("search", minimum=0)]
        space.kernel = replace(space.kernel, fields=fields)
        space.shape = Shape(fields, {"search": self.search}, "fp32")
        return space.starting_at_random(self.search)

    def backend(self, place: Located, limits: Limits) -> Any:
        return nullcontext(DelayedBackend(read_space(self.path), self.delay))


def replay(fleet: Fleet, tasks: Sequence[Task], request: Request, note: Note) -> Report:
    executor = FleetExecutor(fleet, "all", request.limits, Display(note, unobserved))
    campaign = Campaign(lambda device, refuse: tasks, None, total_trials=False)
    return run_campaign(campaign, request, executor, note)


def own_machine(worker: str) -> list[Slot]:
    return [Slot(worker, worker, RECORDED_DEVICE)]


def measure(path: Path, workers: int, trials: int, delay: float) -> tuple[int, float]:
    """The trials stored, and the seconds from connecting to the last agent's end."""
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        tempfile.TemporaryDirectory() as name,
        LocalCluster(  # type: ignore[no-untyped-call]
            n_workers=workers,
            threads_per_worker=1,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            **options,
        ) as dask,
    ):
        tasks = [Replay.of(path, search, delay) for search in range(workers)]
        request = Request(trials=trials, cold=True, db=Path(name) / "fleet.db")
        with Cluster(dask.scheduler_address, print, own_machine) as cluster:
            report = replay(cluster, tasks, request, print)
        seconds = time.monotonic() - request.started
        report.raise_failures()
        with Reader(Path(name) / "fleet.db") as reader:
            return sum(len(reader.trials(key_of(task.space))) for task in tasks), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("space", type=Path)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--delay", type=float, default=1.0)
    parser.add_argument("--out", type=Path, default=RESULT)
    given = parser.parse_args()
    load = os.getloadavg()[0]
    runs = {n: measure(given.space.resolve(), n, given.trials, given.delay) for n in (1, 8)}
    alone = runs[1][0] / runs[1][1]
    table = [["Workers", "Trials stored", "Seconds", "Trials a second", "x one worker"]]
    for workers, (trials, seconds) in runs.items():
        rate = trials / seconds
        table.append([*map(str, (workers, trials)), f"{seconds:.1f}", f"{rate:.2f}"])
        table[-1].append(f"{rate / alone:.2f}")
    report = {
        "space": given.space.stem,
        "delay_seconds": given.delay,
        "cores": os.cpu_count(),
        "load_before": round(load, 1),
        "table": table,
    }
    write_result(given.out, report)
    print(*table, sep="\n")


if __name__ == "__main__":
    from benchmarks import fleet  # so that workers can import what is pickled

    fleet.main()
