"""What a search can start from: winners to borrow, and the trials of related searches."""

import math
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from tuner.definition.constraints import Constraints
from tuner.definition.parameters import ALGORITHM, Params
from tuner.definition.shape import PRECISIONS
from tuner.definition.space import Space
from tuner.runtime.lookup import choices, distinct
from tuner.runtime.matching import Choice
from tuner.search.priors import MOST_PRIORS, Prior
from tuner.selection.shapes import ShapeIndex
from tuner.store.reader import Reader
from tuner.store.records import IMPORTED, Key, Variant
from tuner.tuning.budget import COLD_START, Effort, Start
from tuner.tuning.combined import CombinedSpace

_HINTS = 4
_OWN_SHAPES = 4
_LEAST_TRIALS = 3


def warm_start(space: Space, effort: Effort, database: Path | None) -> Start:
    if not (database and effort.warm and effort.search):
        return COLD_START
    return Start(related_trials(space, database), borrowed_winners(space, database))


def shared_start(space: CombinedSpace, effort: Effort, database: Path | None) -> Start:
    """For many shapes. The hints are the best that is known for each by itself."""
    members = [member.space.under(space.constraints) for member in space.members]
    if database is None:
        return Start([], [each.default for each in members])
    answers = (_answers(member, database) for member in members)
    priors = related_trials(space.largest, database) if effort.warm else []
    return Start(priors, [next(each).params for each in answers])


def borrowed_winners(space: Space, database: Path) -> list[Params]:
    return [choice.params for choice in distinct(_answers(space, database), _HINTS)]


def _answers(space: Space, database: Path) -> Iterator[Choice]:
    """What lookups would answer, with shipped records and those of other devices."""
    kernel, shape, device = space.kernel, space.shape, space.device
    return choices(kernel, shape, device, database, space.constraints, will_check=True)


def related_trials(space: Space, database: Path) -> list[Prior]:
    """The nearest other shapes on this device and the nearest shape on each other one, in turns.

    Imported results fill the places that are left, and always get the last one.
    """
    kernel, shape, here = space.kernel, space.shape, space.device
    ranked: list[tuple[tuple[float, ...], Key]] = []
    variant = Variant.of(Constraints(cache=space.constraints.cache))
    with Reader(database) as reader:
        for device in reader.devices().values():
            stored = reader.shapes((kernel.name, shape.precision, variant.text, device.key))
            nearest = ShapeIndex(kernel.fields, stored).nearest(shape, _OWN_SHAPES + 1)
            is_here = device.key == here.key
            others = (each for _, each in nearest if not is_here or each != shape.canonical)
            unlike = device.type != here.type, device.vendor != here.vendor, not is_here
            for rank, each in enumerate(islice(others, _OWN_SHAPES if is_here else 1)):
                key = Key(kernel.name, shape.precision, each, device, variant)
                ranked.append(((unlike[0], rank, *unlike[1:]), key))
        searches = (reader.trials(key) for _, key in sorted(ranked, key=lambda pair: pair[0]))
        usable = (trials for trials in searches if len(trials) >= _LEAST_TRIALS)
        own = [[(t.params, t.time_ms) for t in trials] for trials in islice(usable, MOST_PRIORS)]
        imported = list(islice(imported_priors(space, reader), max(1, MOST_PRIORS - len(own))))
    return [*own[: MOST_PRIORS - len(imported)], *imported]


def imported_priors(space: Space, reader: Reader) -> Iterator[Prior]:
    """The likest device first. Shapes only rank them, as each tuner has fields of its own."""
    keys = reader.problems(space.kernel.name, IMPORTED, tried=True).values()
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
