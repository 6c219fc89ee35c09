"""Other tuners' results for a kernel of the same name, as priors for its search."""

import math
from collections.abc import Iterator

from tuner.definition.parameters import ALGORITHM, Params
from tuner.definition.precision import PRECISIONS
from tuner.definition.space import Space
from tuner.search.priors import Prior
from tuner.store.reader import Reader
from tuner.store.records import IMPORTED, Key


def imported_priors(space: Space, reader: Reader) -> Iterator[Prior]:
    """The likest device first. Shapes only rank them, as each tuner has fields of its own."""
    keys = reader.tried(space.kernel.name, IMPORTED)
    for key in sorted(keys, key=lambda key: _unlikeness(key, space)):
        trials = reader.trials(key)
        prior = [(params, t.time_ms) for t in trials for params in _readings(t.params, space)]
        if any(time_ms for _, time_ms in prior):
            yield prior


def _unlikeness(key: Key, space: Space) -> tuple[float, ...]:
    there, here, shape = key.device, space.device, space.shape
    sizes = ((size, shape.values.get(name)) for name, size in key.shape.items())
    return (
        key.precision != shape.precision and key.precision in PRECISIONS,
        there.key != here.key,
        there.name != here.name,
        there.type != here.type,
        there.vendor != here.vendor,
        key.precision != shape.precision,
        sum(
            abs(math.log((1 + abs(a)) / (1 + abs(b))))
            for a, b in sizes
            if isinstance(a, int) and isinstance(b, int)
        ),
    )


def _readings(params: Params, space: Space) -> list[Params]:
    """Other tuners name no algorithm, so it counts for those that have most of its values."""
    if ALGORITHM in params:
        return [params]
    scores = {
        grid.algorithm.name: sum(
            1 + (params[name] in values)
            for name, values in zip(grid.names, grid.values, strict=True)
            if name in params
        )
        for grid in space.grids
    }
    best = max(scores.values(), default=0)
    names = [name for name, score in scores.items() if score == best > 0]
    return [{ALGORITHM: name, **params} if name else params for name in names]
