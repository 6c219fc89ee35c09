"""python -m benchmarks.search FOLDER: our sampler beside its peers, on recorded spaces.

FOLDER holds public spaces, named KERNEL__DEVICE.csv; those in benchmarks/spaces are added. Each
kernel is scored with the settings that are best on the other kernels.
"""

import argparse
import importlib.metadata
import json
import statistics
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.output import ROOT, write_result
from benchmarks.search_chart import chart
from benchmarks.search_peers import STRATEGIES, KernelTuner, plain_process
from tuner.formats.tables.spaces import read_space
from tuner.search.model import ModelSampler, ModelSettings
from tuner.search.priors import Prior
from tuner.search.samplers import SAMPLERS
from tuner.tuning.simulation import Simulation

BUDGETS = (25, 50, 100, 200)
CANDIDATES = {
    "the tuner's own": ModelSettings(),
    "a shorter opening": ModelSettings(opening=5),
    "a longer opening": ModelSettings(opening=10),
    "any sizes at first": ModelSettings(evenness=0),
    "less exploration": ModelSettings(exploration=1),
    "slow trials told apart": ModelSettings(floor=0),
}
SPREADS = (0, 1, 2, 4)
SLOW_PEERS = {
    "bayes_opt": "Kernel Tuner, Bayesian",
    "hybrid_vndx": "Kernel Tuner, HybridVNDX",
    "genetic_algorithm": "Kernel Tuner, genetic",
    "tpe": "Optuna TPE",
    "random": "Random",
}
LABELS = {"model": "This tuner", "plain": "A plain Gaussian process", **SLOW_PEERS}
_DEVICES = {"intel-xeon-processor-intel": "Xeon", "nvidia-h100-80gb-hbm3-nvidia": "H100"}
_NOISE, _BUILDS = 0.03, 8
_FIRST_SEED = 1000  # the sampler was designed with lower ones, which would flatter it
_RESULTS = ROOT / "results"

Curves = dict[str, list[list[float]]]
"""For each space and seed, the fraction of the optimum after each trial."""
Medians = dict[str, dict[str, float]]
"""By the number of trials, and then by space."""
_recording = cache(read_space)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=15)
    parser.add_argument(
        "--peers",
        action="store_true",
        help="also run the slow peers (needs the benchmark group); else their stored figures stay",
    )
    arguments = parser.parse_args()
    if not (public := sorted(arguments.folder.glob("*.csv"))):
        parser.error(f"{arguments.folder} holds no CSV file")
    paths = [*public, *sorted((ROOT / "benchmarks" / "spaces").glob("*.csv.gz"))]
    report = json.loads((_RESULTS / "search.json").read_text())
    with ProcessPoolExecutor() as pool:

        def run(search: Callable[[Path, int], list[float]], spaces: Sequence[Path]) -> Curves:
            found = pool.map(partial(_repeated, search, arguments.seeds), spaces)
            return dict(zip(map(_name, spaces), found, strict=True))

        tried = {name: run(partial(_ours, each), paths) for name, each in CANDIDATES.items()}
        chosen = {kernel: _best_without(kernel, tried) for kernel in map(_kernel, paths)}
        left_out = {_name(path): tried[chosen[_kernel(path)]][_name(path)] for path in paths}
        settings = {kernel: CANDIDATES[name] for kernel, name in chosen.items()}
        medians = report["medians"] | {"model": _medians(left_out)}
        for peer in ("plain", *(SLOW_PEERS if arguments.peers else ())):
            medians[peer] = _medians(
                run(partial(_peer, peer), paths if peer == "plain" else public)
            )
        paired = [path for path in paths if _siblings(path)]
        warm = {str(each): run(partial(_warm, each, False), paired) for each in SPREADS}
        spreads = {_name(path): _best_without(_kernel(path), warm) for path in paired}
        others = {
            "50, noisy": run(partial(_noisy, settings), paths),
            "25, warm": {space: warm[spread][space] for space, spread in spreads.items()},
            "100, misled": run(partial(_warm, ModelSettings().spread, True), paired),
        }
    if arguments.peers:
        report["versions"] = {n: importlib.metadata.version(n) for n in report["versions"]}
    names = list(map(_name, public))
    table = _overall(medians, names)
    _write("search", {"versions": report["versions"], "medians": medians, "table": table})
    _write("search-spaces", _by_space(medians, others, chosen) | {"spreads": spreads})
    _write("search-settings", _by_candidate(tried, chosen))
    lines = {
        label: {n: statistics.mean(medians[key][str(n)][name] for name in names) for n in BUDGETS}
        for key, label in LABELS.items()
    }
    (ROOT / "docs" / "search-curves.svg").write_text(chart(lines))


def _name(path: Path) -> str:
    return path.name.partition(".")[0]


def _kernel(space: Path | str) -> str:
    return Path(space).name.partition("__")[0]


def _siblings(path: Path) -> list[Path]:
    return sorted(set(path.parent.glob(f"{_kernel(path)}__*")) - {path})


def _repeated(
    search: Callable[[Path, int], list[float]], seeds: int, path: Path
) -> list[list[float]]:
    return [search(path, seed) for seed in range(_FIRST_SEED, _FIRST_SEED + seeds)]


@cache
def _simulation(path: Path, noise: float = 0.0, builds: int = 1) -> Simulation:
    return Simulation(_recording(path), noise, builds)


def _sampler(settings: ModelSettings) -> str:
    SAMPLERS["candidate"] = partial(ModelSampler, settings=settings)
    return "candidate"


def _ours(settings: ModelSettings, path: Path, seed: int) -> list[float]:
    return _simulation(path).run(BUDGETS[-1], seed, _sampler(settings), until_optimum=True).curve


def _noisy(settings: dict[str, ModelSettings], path: Path, seed: int) -> list[float]:
    simulation = _simulation(path, _NOISE, _BUILDS)
    return [simulation.run(50, seed, _sampler(settings[_kernel(path)])).fraction]


def _warm(spread: float, misled: bool, path: Path, seed: int) -> list[float]:
    priors = [_shuffled(each, seed) if misled else each for each in _priors(path)]
    sampler, trials = _sampler(ModelSettings(spread=spread)), 100 if misled else 25
    return [_simulation(path).run(trials, seed, sampler, priors, until_optimum=True).fraction]


@cache
def _priors(path: Path) -> list[Prior]:
    return _simulation(path).priors(list(map(_recording, _siblings(path))))


def _shuffled(prior: Prior, seed: int) -> Prior:
    order = np.random.default_rng(seed).permutation(len(prior)).tolist()
    return [(params, prior[other][1]) for (params, _), other in zip(prior, order, strict=True)]


def _peer(name: str, path: Path, seed: int) -> list[float]:
    if name == "plain":
        return list(plain_process(_recording(path), BUDGETS[-1], seed))
    if name not in STRATEGIES:
        return _simulation(path).run(BUDGETS[-1], seed, name, until_optimum=True).curve
    with tempfile.TemporaryDirectory() as folder:
        peer = KernelTuner(_recording(path), Path(folder, "cache.json"))
        return peer.curve(name, BUDGETS[-1], seed)


def _score(curves: Curves, without: str = "") -> float:
    """Each kernel counts once. The mean over seeds and budgets is steadier than a median."""
    by_kernel: dict[str, list[float]] = {}
    for space, runs in curves.items():
        found = (curve[:trials][-1] for curve in runs for trials in range(25, 101, 5))
        by_kernel.setdefault(_kernel(space), []).extend(found)
    return statistics.fmean(statistics.fmean(v) for k, v in by_kernel.items() if k != without)


def _best_without(kernel: str, tried: dict[str, Curves]) -> str:
    return max(tried, key=lambda name: _score(tried[name], kernel))


def _medians(curves: Curves) -> Medians:
    """A search that ends early keeps what it has found."""
    return {
        str(trials): {
            space: round(statistics.median(curve[:trials][-1] for curve in runs), 4)
            for space, runs in curves.items()
        }
        for trials in BUDGETS
    }


def _mean_and_worst(values: Sequence[float]) -> str:
    return f"{statistics.mean(values):.3f} / {min(values):.3f}"


def _overall(medians: dict[str, Medians], spaces: list[str]) -> list[list[str]]:
    rows = (
        [label, *(_mean_and_worst([each[s] for s in spaces]) for each in medians[key].values())]
        for key, label in LABELS.items()
    )
    return [["Mean / worst space", *(f"{trials} trials" for trials in BUDGETS)], *rows]


def _by_space(
    medians: dict[str, Medians], others: dict[str, Curves], chosen: dict[str, str]
) -> dict[str, Any]:
    columns = {trials: medians["model"][trials] for trials in ("25", "50", "100")}
    columns |= {f"{trials}, plain": medians["plain"][trials] for trials in ("25", "50", "100")}
    columns |= {title: _medians(curves)["25"] for title, curves in others.items()}
    rows = (
        [
            _label(space),
            *(f"{each[space]:.3f}" if space in each else "" for each in columns.values()),
        ]
        for space in columns["25"]
    )
    means = ["**mean**", *(f"**{statistics.mean(c.values()):.3f}**" for c in columns.values())]
    return {"medians": columns, "chosen": chosen, "table": [["Trials", *columns], *rows, means]}


def _label(space: str) -> str:
    kernel, device = (part.replace("_", " ") for part in space.split("__"))
    return f"{kernel}, {_DEVICES.get(device, device)}"


def _by_candidate(tried: dict[str, Curves], chosen: dict[str, str]) -> dict[str, Any]:
    rows = (
        [name, f"{_score(curves):.3f}", list(chosen.values()).count(name)]
        for name, curves in tried.items()
    )
    return {"table": [["Settings", "Score on all kernels", "Chosen, times"], *rows]}


def _write(name: str, report: dict[str, Any]) -> None:
    write_result(_RESULTS / f"{name}.json", report)
    for row in report["table"]:
        print(*row, sep=" | ")


if __name__ == "__main__":
    main()
