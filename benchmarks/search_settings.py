"""python -m benchmarks.search_settings FOLDER: chooses the sampler's settings.

Each kernel in turn is left out, the settings that do best on the others are chosen, and they are
scored on the one left out. The seeds differ from those of the main search benchmark.
"""

import argparse
import statistics
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.output import write_result
from tuner.formats.spaces import read_space
from tuner.search.model import ModelSampler, Settings
from tuner.search.samplers import SAMPLERS
from tuner.tuning.simulation import Simulation

_PLAIN = Settings(opening=10, floor=0.3, far_every=2, far_share=0.6, daring=1.0)
CANDIDATES = {
    "plain": _PLAIN,
    "no second basin": replace(_PLAIN, far_every=10**6),
    "a second basin every third trial": replace(_PLAIN, far_every=3),
    "a nearer second basin": replace(_PLAIN, far_share=0.45),
    "daring": replace(_PLAIN, daring=1.5),
    "daring, with a longer opening": replace(_PLAIN, daring=1.5, opening=14),
}
_SEEDS, _TRIALS = range(1000, 1015), (50, 100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of KERNEL__DEVICE.csv files")
    parser.add_argument("--output", type=Path, default=Path("results/search-settings.json"))
    arguments = parser.parse_args()
    spaces = {p.stem: Simulation(read_space(p)) for p in sorted(arguments.folder.glob("*.csv"))}
    scores = {}
    for name, settings in CANDIDATES.items():
        SAMPLERS["candidate"] = partial(ModelSampler, settings=settings)
        scores[name] = {space: _score(simulation) for space, simulation in spaces.items()}
        print(name, scores[name], flush=True)

    def mean(name: str, kernel: str, inside: bool) -> float:
        own = (v for space, v in scores[name].items() if (_kernel(space) == kernel) == inside)
        return statistics.fmean(own)

    table = [["Kernel left out", "Chosen on the others", "Its score there", "Best score there"]]
    for kernel in dict.fromkeys(map(_kernel, spaces)):
        chosen = max(scores, key=partial(mean, kernel=kernel, inside=False))
        best = max(mean(name, kernel, True) for name in scores)
        table.append([kernel, chosen, f"{mean(chosen, kernel, True):.3f}", f"{best:.3f}"])
    print(*table, sep="\n")
    write_result(arguments.output, {"scores": scores, "table": table})


def _kernel(space: str) -> str:
    return space.partition("__")[0]


def _score(simulation: Simulation) -> float:
    """The mean fraction of the optimum, which is steadier than the median."""
    curves = [simulation.curve(simulation.run(max(_TRIALS), seed, "candidate")) for seed in _SEEDS]
    return round(statistics.fmean(curve[count - 1] for curve in curves for count in _TRIALS), 4)


if __name__ == "__main__":
    main()
