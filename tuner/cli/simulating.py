"""`tune simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from tuner.cli.options import DbOption, JsonOption, SamplerOption
from tuner.cli.output import milliseconds, print_json, printable

_MOST_REPEATS = 10_000


def simulate(
    space: Annotated[
        Path,
        typer.Argument(
            metavar="SPACE", help="A CSV of parameters and time_ms, or another tuner's results."
        ),
    ],
    trials: Annotated[
        int, typer.Option(metavar="N", min=1, help="Trials in each search, failed ones included.")
    ] = 100,
    repeats: Annotated[
        int, typer.Option(metavar="N", min=1, max=_MOST_REPEATS, help="How many searches.")
    ] = 15,
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, help="The first search's seed; the others count up.")
    ] = 0,
    sampler: SamplerOption = None,
    warm_start: Annotated[
        list[Path] | None,
        typer.Option(metavar="OTHER", help="Learn from this space first; may be repeated."),
    ] = None,
    noise: Annotated[
        float, typer.Option(metavar="PERCENT", min=0, max=100, help="Add noise to each time.")
    ] = 0,
    builds: Annotated[
        int, typer.Option(metavar="N", min=1, max=256, help="How many build at the same time.")
    ] = 1,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search a recorded space, with no device.

    It prints how close to the space's optimum the search comes.
    """
    import numpy as np

    from tuner.formats.tables.spaces import read_spaces
    from tuner.search.samplers import DEFAULT_SAMPLER
    from tuner.tuning.simulation import Simulation

    recording, others = read_spaces(space, warm_start or [])
    simulation = Simulation(recording, noise / 100, builds)
    priors = simulation.priors(others)
    runs = []
    for each in range(seed, seed + repeats):
        search = simulation.run(trials, each, sampler, priors)
        failed = sum(trial.status != "ok" for trial in search.trials)
        counts = {"seed": each, "trials": len(search.trials), "failed": failed}
        runs.append({**counts, "fraction": search.fraction})
    quantiles = np.quantile([run["fraction"] for run in runs], [0, 0.25, 0.5, 0.75, 1]).tolist()
    worst, lower, median, upper, best = quantiles
    if as_json:
        print_json(
            {
                "space": str(space),
                "configurations": len(recording.rows),
                "optimum_ms": recording.optimum_ms,
                "sampler": sampler or DEFAULT_SAMPLER,
                "trials": trials,
                "repeats": repeats,
                "fraction_of_optimum": median,
                "quartiles": [lower, upper],
                "range": [worst, best],
                "runs": runs,
            }
        )
        return
    print(
        f"{printable(space)}: {len(recording.rows):,} configurations, the best at "
        f"{milliseconds(recording.optimum_ms)} ms\n"
        f"fraction_of_optimum {median:.3f} (median of {repeats}, "
        f"with {max(run['trials'] for run in runs)} trials each)\n"
        f"quartiles {lower:.3f} to {upper:.3f}, range {worst:.3f} to {best:.3f}"
    )
