"""python -m benchmarks.search FOLDER: our sampler beside its peers, on recorded spaces.

Needs the `benchmark` dependency group. Curves are kept in `--cache`, a folder for each searcher:
delete one to run that searcher again.
"""

import argparse
import importlib.metadata
import statistics
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.output import ROOT, write_result
from benchmarks.search_chart import chart
from benchmarks.search_runs import COLD, MISLED, WARM, Contest, Curve

BUDGETS = (25, 50, 100, 200)
PEERS = {
    "bayes_opt": "Kernel Tuner, Bayesian",
    "hybrid_vndx": "Kernel Tuner, HybridVNDX",
    "genetic_algorithm": "Kernel Tuner, genetic",
    "tpe": "Optuna TPE",
    "random": "Random",
}
LABELS = {COLD: "This tuner", **PEERS}
# Ours ends with a descent, so each budget is a run of its own. A peer's short run is the start of
# its long one.
RUNS = [
    *((peer, BUDGETS[-1]) for peer in reversed(PEERS)),
    *((COLD, trials) for trials in BUDGETS),
    (WARM, 25),
    (MISLED, 100),
]
Medians = dict[str, float]


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare searchers on recorded spaces.")
    parser.add_argument("folder", type=Path, help="of files named KERNEL__DEVICE.csv")
    parser.add_argument("--seeds", type=int, default=15)
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "search-curves"))
    parser.add_argument(
        "--only", nargs="*", metavar="SEARCHER:TRIALS", help="run just these; report what is cached"
    )
    arguments = parser.parse_args()
    contests = [Contest(path, arguments.cache) for path in sorted(arguments.folder.glob("*.csv"))]
    if not contests:
        parser.error(f"{arguments.folder} holds no CSV file")
    chosen = [(name, int(n)) for name, n in (word.split(":") for word in arguments.only or [])]
    for searcher, trials in RUNS if arguments.only is None else chosen:
        for contest in contests:
            print(searcher, trials, contest.name, flush=True)
            contest.run(searcher, trials, arguments.seeds)
    _write("search", _overall(contests))
    _write("search-spaces", _by_space(contests))
    lines = {label: _mean_curve(contests, searcher) for searcher, label in LABELS.items()}
    (ROOT / "docs" / "search-curves.svg").write_text(chart(lines))


def fractions(contest: Contest, searcher: str, trials: int) -> list[float]:
    """One for each seed. A search that ends early keeps what it has found."""
    return [curve[:trials][-1] for curve in _curves(contest, searcher, trials)]


def _curves(contest: Contest, searcher: str, trials: int) -> list[Curve]:
    """Each seed's longest run, of those that can stand for `trials`."""
    lengths = [n for n in reversed(BUDGETS) if n >= trials] if searcher in PEERS else [trials]
    curves: list[Curve] = []
    for length in lengths:
        curves += contest.curves(searcher, length)[len(curves) :]
    return curves


def _medians(contests: list[Contest], searcher: str, trials: int) -> Medians:
    found = {contest.name: fractions(contest, searcher, trials) for contest in contests}
    return {name: round(statistics.median(each), 4) for name, each in found.items() if each}


def _mean_curve(contests: list[Contest], searcher: str) -> dict[int, float]:
    """Only from runs with all their seeds, so that no line bends for lack of some."""
    seeds = _seeds(contests, searcher, BUDGETS[0])
    last = max((n for n in BUDGETS if _seeds(contests, searcher, n) == seeds > 0), default=0)
    curves = [_curves(contest, searcher, last) for contest in contests]
    return {
        trials: statistics.mean(
            statistics.median(curve[:trials][-1] for curve in each) for each in curves
        )
        for trials in range(5, last + 1, 5)
    }


def _seeds(contests: list[Contest], searcher: str, trials: int) -> int:
    return min(len(_curves(contest, searcher, trials)) for contest in contests)


def _overall(contests: list[Contest]) -> dict[str, Any]:
    table = [["Mean / worst space", *(f"{trials} trials" for trials in BUDGETS)]]
    seeds = {s: {n: _seeds(contests, s, n) for n in BUDGETS} for s in LABELS}
    medians = {s: {n: _medians(contests, s, n) for n in BUDGETS} for s in LABELS}
    most = max(max(each.values()) for each in seeds.values())
    for searcher, label in LABELS.items():
        cells = [
            _mean_and_worst(medians[searcher][trials]) + f" ({count} seeds)" * (count < most)
            if count
            else "not run"
            for trials, count in seeds[searcher].items()
        ]
        table.append([label, *cells])
    versions = {name: importlib.metadata.version(name) for name in ("kernel_tuner", "optuna")}
    return {"versions": versions, "seeds": seeds, "medians": medians, "table": table}


def _by_space(contests: list[Contest]) -> dict[str, Any]:
    runs = {
        "25, cold": (COLD, 25),
        "25, warm": (WARM, 25),
        "50, cold": (COLD, 50),
        "100, cold": (COLD, 100),
        "100, misled": (MISLED, 100),
    }
    columns = {title: _medians(contests, *run) for title, run in runs.items()}
    peers = [_medians(contests, peer, 100) for peer in PEERS]
    columns["100, that space's best peer"] = {
        contest.name: max(each.get(contest.name, 0) for each in peers) for contest in contests
    }
    table = [["Trials", *columns]]
    for contest in contests:
        cells = [f"{c[contest.name]:.3f}" if contest.name in c else "" for c in columns.values()]
        table.append([contest.name.replace("__", ", ").replace("_", " "), *cells])
    paired = [contest.name for contest in contests if contest.siblings]
    shared = ({name: c[name] for name in paired if name in c} for c in columns.values())
    table.append([f"**the {len(paired)} with siblings**", *map(_mean_and_worst, shared)])
    return {"medians": columns, "table": table}


def _mean_and_worst(medians: Medians) -> str:
    values = medians.values()
    return f"{statistics.mean(values):.3f} / {min(values):.3f}" if values else ""


def _write(name: str, report: dict[str, Any]) -> None:
    write_result(ROOT / "results" / f"{name}.json", report)
    for row in report["table"]:
        print(*row, sep=" | ")


if __name__ == "__main__":
    main()
