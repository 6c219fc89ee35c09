"""python -m benchmarks.search_cost SPACE.csv: the time and memory that the sampler itself takes."""

import argparse
import resource
import statistics
import time
from pathlib import Path

from benchmarks.output import ROOT, write_result
from tuner.definition.kernel import Algorithm, Kernel
from tuner.definition.parameters import Parameter, Rule
from tuner.definition.space import Space
from tuner.formats.tables.spaces import read_space
from tuner.measure.recorded import RECORDED_DEVICE, recorded_plan
from tuner.search.model import ModelSettings
from tuner.search.searcher import Searcher
from tuner.tuning.simulation import Simulation

_TRIALS, _SEEDS = 200, 3
_RULES = (
    Rule("group", lambda c, s, d: 16 <= c.P0 * c.P1 <= 64),
    Rule("divides", lambda c, s, d: c.P2 % c.P3 == 0),
    Rule("registers", lambda c, s, d: c.P4 * c.P5 + c.P6 <= 40),
    Rule("memory", lambda c, s, d: (c.P0 * c.P4 + c.P1 * c.P5) * c.P7 <= 200),
)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure what the sampler costs.")
    parser.add_argument("space", type=Path, help="a recorded space")
    path = parser.parse_args().space
    rows = _on_a_vast_space()  # first, since the peak of memory is the whole process's
    table = [["Processor time and memory", "Measured"], *_on_a_recording(path), *rows]
    write_result(ROOT / "results" / "search-cost.json", {"space": path.name, "table": table})
    for row in table:
        print(*row, sep=": ")


def _on_a_recording(path: Path) -> list[list[str]]:
    recording = read_space(path)
    simulation = Simulation(recording)

    def ms_a_trial(sampler: str | None, seed: int) -> float:
        start = time.process_time()
        trials = simulation.run(_TRIALS, seed, sampler).trials
        return (time.process_time() - start) * 1e3 / len(trials)

    ours, random = (
        statistics.median(ms_a_trial(sampler, seed) for seed in range(_SEEDS))
        for sampler in (None, "random")
    )
    where = f"{len(recording.rows):,} configurations"
    return [
        [f"{where}: sampler and loop, a trial, over {_TRIALS}", f"{ours:.1f} ms"],
        [f"{where}: the same with `--sampler random`", f"{random:.1f} ms"],
    ]


def _on_a_vast_space() -> list[list[str]]:
    """Twelve parameters of ten values each, with made-up times."""
    parameters = [Parameter(f"P{index}", range(1, 11)) for index in range(12)]
    algorithm = Algorithm(parameters, lambda c, s, d: recorded_plan({**c}), _RULES)
    kernel = Kernel("vast", [algorithm], lambda shape: {})
    start = time.process_time()
    searcher = Searcher(Space(kernel, kernel.shape({}), RECORDED_DEVICE))
    asked_at = []
    for _ in range(_TRIALS):
        params = searcher.ask()
        assert params is not None
        asked_at.append(time.process_time() - start)
        searcher.tell(params, 1 + sum((int(value) - 4) ** 2 for value in params.values()))
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    where = "10¹² configurations, four rules"
    return [
        [f"{where}: to the first trial", f"{asked_at[0]:.2f} s"],
        [f"{where}: to the model's first proposal", f"{asked_at[ModelSettings().opening]:.2f} s"],
        [f"{where}: a trial, over {_TRIALS}", f"{asked_at[-1] * 1e3 / _TRIALS:.1f} ms"],
        [f"{where}: the process's peak memory", f"{peak_mb:.0f} MB"],
    ]


if __name__ == "__main__":
    main()
