"""python -m benchmarks.fleet SPACE.csv: how the rate of trials grows with a cluster's workers.

Each Dask worker stands for a machine whose device replays a recorded space, with a fixed delay a
trial, and gets one search. All else is the product's: agents, search, relay and SQLite file.
"""

import argparse
import logging
import os
import tempfile
import time
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.output import ROOT, write_result
from tuner.definition.plan import Plan
from tuner.definition.shape import Field, Shape
from tuner.definition.space import Space
from tuner.devices.device import Device
from tuner.fleet.cluster import Cluster
from tuner.fleet.dispatch import Dispatcher
from tuner.fleet.link import Slot
from tuner.fleet.task import Task
from tuner.formats.tables.spaces import read_space
from tuner.measure.backend import CandidateError
from tuner.measure.recorded import RECORDED_DEVICE, RecordedBackend, Recording
from tuner.store.database import Database
from tuner.store.reader import Reader
from tuner.tuning.budget import Effort, Result, key_of
from tuner.tuning.simulation import RecordedSpace

RESULT = ROOT / "results" / "fleet.json"


class DelayedBackend(RecordedBackend):
    def __init__(self, recording: Recording, delay: float) -> None:
        super().__init__(recording)
        self._delay, self._seen = delay, set[str]()

    def next_built(self, deadline: float | None) -> tuple[Plan, CandidateError | None] | None:
        built = super().next_built(deadline)
        if built is not None and built[0].hash not in self._seen:  # a finalist is no new trial
            self._seen.add(built[0].hash)
            time.sleep(self._delay)
        return built


@dataclass(frozen=True)
class Replay:
    path: Path
    search: int
    delay: float

    def space(self, device: Device, scratch: Path) -> Space:
        space = RecordedSpace([params for params, _, _ in read_space(self.path).rows])
        fields = [Field("search", minimum=0)]
        space.kernel = replace(space.kernel, fields=fields)
        space.shape = Shape(fields, {"search": self.search}, "fp32")
        return space.starting_at_random(self.search)

    def backend(self, slot: Slot) -> nullcontext[DelayedBackend]:
        return nullcontext(DelayedBackend(read_space(self.path), self.delay))


def own_machine(worker: str) -> list[Slot]:
    return [Slot(worker, worker, RECORDED_DEVICE)]


def measure(path: Path, workers: int, trials: int, delay: float) -> tuple[int, float]:
    """The trials stored, and the seconds from connecting to the last agent's end."""
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        tempfile.TemporaryDirectory() as name,
        Database(Path(name) / "fleet.db") as database,
        LocalCluster(  # type: ignore[no-untyped-call]
            n_workers=workers,
            threads_per_worker=1,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            **options,
        ) as dask,
    ):
        tasks = []
        for search in range(workers):
            recipe = Replay(path, search, delay)
            effort = Effort(trials=trials, seed=search, warm=False)
            tasks.append(Task(recipe.space(RECORDED_DEVICE, Path(name)), recipe, effort))
        started = time.monotonic()
        with Cluster(dask.scheduler_address, print, own_machine) as cluster:
            Dispatcher(cluster, database, print).run(tasks)
        seconds = time.monotonic() - started
        if failures := [task.outcome for task in tasks if not isinstance(task.outcome, Result)]:
            raise SystemExit(failures[0])
        with Reader(database.path) as reader:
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
