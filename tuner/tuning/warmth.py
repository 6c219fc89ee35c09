"""What a search can start from: winners to borrow, and the trials of related searches."""

from itertools import islice
from pathlib import Path

from tuner.definition.parameters import Params
from tuner.definition.space import Space
from tuner.runtime.lookup import choices
from tuner.runtime.nearness import ShapeIndex
from tuner.search.priors import MOST_PRIORS, Prior
from tuner.store.reader import Reader
from tuner.store.records import Key
from tuner.tuning.imported_priors import imported_priors

_HINTS = 4
_LEAST_TRIALS = 3


def borrowed_winners(space: Space, database: Path) -> list[Params]:
    """What lookups would answer, shipped records included."""
    answers = choices(space.kernel, space.shape, space.device, database, space.demand)
    return [choice.params for choice in islice(answers, _HINTS)]


def related_trials(space: Space, database: Path) -> list[Prior]:
    """The nearest other shapes on this device and the nearest shape on each other one, in turns.

    Imported results fill the places that are left, and always get the last one.
    """
    kernel, shape, here = space.kernel, space.shape, space.device
    ranked: list[tuple[tuple[float, ...], Key]] = []
    with Reader(database) as reader:
        for device in reader.devices().values():
            stored = reader.shapes((kernel.name, shape.precision, "", device.key))
            nearest = ShapeIndex(kernel.fields, stored).nearest(shape, MOST_PRIORS + 1)
            is_here = device.key == here.key
            others = (each for _, each in nearest if not is_here or each != shape.canonical)
            unlike = device.type != here.type, device.vendor != here.vendor, not is_here
            for rank, each in enumerate(islice(others, MOST_PRIORS if is_here else 1)):
                key = Key(kernel.name, shape.precision, each, device)
                ranked.append(((unlike[0], rank, *unlike[1:]), key))
        searches = (reader.trials(key) for _, key in sorted(ranked, key=lambda pair: pair[0]))
        usable = (trials for trials in searches if len(trials) >= _LEAST_TRIALS)
        own = [[(t.params, t.time_ms) for t in trials] for trials in islice(usable, MOST_PRIORS)]
        imported = list(islice(imported_priors(space, reader), max(1, MOST_PRIORS - len(own))))
    return [*own[: MOST_PRIORS - len(imported)], *imported]
