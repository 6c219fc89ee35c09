"""Fits selectors to what was measured, and guesses the times that were not."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuner.definition.parameters import ALGORITHM, Params
from tuner.definition.shape import Field, canonical_json
from tuner.devices.device import Device
from tuner.selection.covering import Losses, cover
from tuner.selection.selector import CLASS, DEVICE, Candidate, Selector
from tuner.selection.shapes import box_of, distances, volume_of
from tuner.selection.tree import Cut, Tree, grow

# A loss is the logarithm of a time over the best one.
FAILED = 3.0
_WORTH_A_CUT = 0.04
_UNTRIED = 0.05  # on another shape, beside what the distance adds
_FOR_A_DOUBLING = 0.03
_MOST_GUESSED = 1.5
_UNTRIED_ON_A_DEVICE = 0.3
_MOST_CONFIGURATIONS = 16
_IN_A_LEAF = 6
_RUNNERS_UP = 12


class Outcome(NamedTuple):
    params: Params
    loss: float


@dataclass(frozen=True)
class Measured:
    """One search. `outcomes` go by the canonical JSON of their parameters."""

    device: Device
    shape: dict[str, int | str]
    best_ms: float
    outcomes: Mapping[str, Outcome]
    winner: Candidate | None = None
    """None for imported times, which only speak for or against other searches' candidates."""
    reach: int = CLASS
    """The widest level whose devices can run the winner's plan."""
    is_reserve: bool = False
    """Its winner was chosen under a constraint, so it ranks behind the others."""


class Comparison(NamedTuple):
    """One shape on several devices."""

    candidates: list[Candidate]
    """The best first."""
    devices: list[Device]
    losses: Losses
    """A row for each device; NaN where a candidate was not timed."""


def fit(
    searches: Sequence[Measured],
    fields: Sequence[Field],
    level: int,
    is_shared: bool,
    least_gain: float = _WORTH_A_CUT,
) -> Selector | None:
    """None if no winner can run on the devices of this level.

    `least_gain` is what a cut between one device's shapes must save, as a summed loss.
    """
    lending = [each for each in searches if each.winner and each.reach >= level]
    if not lending:
        return None
    tree: Tree
    if is_shared:
        found = compare(searches, level).candidates
        tree = [list(range(len(found)))]
    elif level == DEVICE:
        found, tree = _over_shapes(lending, fields, least_gain)
    else:
        found, tree = _over_devices(searches, fields, level)
    used = sorted({index for node in tree if isinstance(node, list) for index in node})
    places = {index: place for place, index in enumerate(used)}
    tree = [node if isinstance(node, Cut) else [places[each] for each in node] for node in tree]
    return Selector(level, lending[0].device, is_shared, fields, [found[at] for at in used], tree)


def compare(searches: Sequence[Measured], level: int = DEVICE) -> Comparison:
    """Covers the devices of one shape's searches. Some search must have a winner to lend."""
    lending = [(each, each.winner) for each in searches if each.winner and each.reach >= level]
    found: dict[str, Candidate] = {}
    for _, winner in lending:
        found.setdefault(canonical_json(winner.params), winner)
    for search, winner in lending:
        leaders = sorted(search.outcomes.items(), key=lambda each: each[1].loss)[:_RUNNERS_UP]
        for key, (params, loss) in leaders:
            # Only another algorithm could need more of a device than the winner does.
            if loss < FAILED and params.get(ALGORITHM) == winner.params.get(ALGORITHM):
                found.setdefault(key, replace(winner, params=params, is_winner=False))
    rows: dict[str, Measured] = {}
    for each in sorted(searches, key=lambda each: each.is_reserve):
        rows.setdefault(each.device.key, each)
    unknown = Outcome({}, math.nan)
    table = np.array([[row.outcomes.get(k, unknown).loss for k in found] for row in rows.values()])
    order = cover(np.nan_to_num(table, nan=_UNTRIED_ON_A_DEVICE), _IN_A_LEAF)
    candidates = list(found.values())
    order += [at for at, each in enumerate(candidates) if each.is_winner and at not in order][:2]
    devices = [row.device for row in rows.values()]
    return Comparison([candidates[at] for at in order], devices, table[:, order])


def _over_shapes(
    searches: Sequence[Measured], fields: Sequence[Field], least_gain: float
) -> tuple[list[Candidate], Tree]:
    """A few of one device's winners, and as few cuts as serve them."""
    winners = {canonical_json(each.winner.params): each.winner for each in searches if each.winner}
    rows = [each for each in searches if not each.is_reserve] or searches
    boxes = np.array([box_of(fields, each.shape) for each in rows]).reshape(len(rows), -1, 2)
    points = np.sqrt(boxes.prod(axis=2, dtype=float)).astype(np.int64)
    losses = _guessed(rows, winners, distances(fields, points, points))
    candidates = list(winners.values())
    few = np.array(cover(losses, _MOST_CONFIGURATIONS, _WORTH_A_CUT))
    volumes = [volume_of(fields, each) for each in points.tolist()]
    tree = _grown(np.c_[points, volumes], losses[:, few], fields, least_gain)
    for node, leaf in enumerate(tree):
        if isinstance(leaf, list):
            ranked = few[cover(losses[leaf][:, few], _IN_A_LEAF)].tolist()
            # Each algorithm stays in reserve, for a shape or a driver that the others refuse.
            worst_first = np.argsort(-losses[leaf].sum(axis=0), kind="stable").tolist()
            bests = {candidates[at].params.get(ALGORITHM): at for at in worst_first}.values()
            reserve = [at for at in reversed(worst_first) if at in bests and at not in ranked]
            tree[node] = ranked + reserve
    return candidates, tree


def _over_devices(
    searches: Sequence[Measured], fields: Sequence[Field], level: int
) -> tuple[list[Candidate], Tree]:
    """A leaf for each measured shape, since only that shape's own winners have its plan."""
    boxes = np.array([box_of(fields, each.shape) for each in searches])
    boxes = boxes.reshape(len(searches), -1, 2)
    lends = np.array([bool(each.winner) and each.reach >= level for each in searches])
    corners = {tuple(each) for box in boxes[lends] for each in box.T.tolist()}
    points = np.array(sorted(corners), np.int64).reshape(len(corners), -1)
    apart = distances(fields, points, points)
    groups = []
    for point in points:
        holding = np.all((boxes[..., 0] <= point) & (point <= boxes[..., 1]), axis=1)
        groups.append(compare(list(compress(searches, holding)), level).candidates)
    found: dict[str, tuple[int, Candidate]] = {}
    tree = _grown(points, 1 * (apart > 0) + apart, fields, _WORTH_A_CUT)
    for node, leaf in enumerate(tree):
        if isinstance(leaf, list):
            nearby = np.argsort(apart[leaf[0]], kind="stable")[len(leaf) :][:_IN_A_LEAF]
            others = [c for at in nearby for c in groups[at] if c.is_winner][:_IN_A_LEAF]
            ranked = [*(each for at in leaf for each in groups[at]), *others]
            places = (found.setdefault(repr(each), (len(found), each))[0] for each in ranked)
            tree[node] = list(dict.fromkeys(places))
    return [each for _, each in found.values()], tree


def _guessed(
    rows: Sequence[Measured], winners: Mapping[str, Candidate], apart: Losses
) -> NDArray[np.float64]:
    """An untried configuration loses what its algorithm loses there, what it loses at the nearest
    shape where it is good, and a little for the distance."""
    losses = np.empty((len(rows), len(winners)))
    by_algorithm: list[dict[object, float]] = [{} for _ in rows]
    for row, bests in zip(rows, by_algorithm, strict=True):
        for params, loss in row.outcomes.values():
            name = params.get(ALGORITHM)
            bests[name] = min(loss, bests.get(name, _MOST_GUESSED))
    for column, (key, winner) in enumerate(winners.items()):
        known = {at: row.outcomes[key].loss for at, row in enumerate(rows) if key in row.outcomes}
        places, values = list(known), np.array(list(known.values()))
        moved = (values + _FOR_A_DOUBLING * apart[:, places]).min(axis=1, initial=_MOST_GUESSED)
        name = winner.params.get(ALGORITHM)
        losses[:, column] = moved + _UNTRIED + [each.get(name, _UNTRIED) for each in by_algorithm]
        losses[places, column] = values
    return losses


def _grown(
    points: NDArray[np.int64], losses: Losses, fields: Sequence[Field], least_gain: float
) -> Tree:
    """`points` may have the volume as a last column."""
    order = [*range(len(fields), points.shape[1]), *range(len(fields))]  # so that it loses ties

    def halfway(column: int, low: int, high: int) -> int:
        is_mode = order[column] < len(fields) and fields[order[column]].choices
        return low if is_mode else max(low, math.isqrt(max(0, low * high)))

    tree = grow(points[:, order], losses, least_gain, len(points), halfway)
    return [
        each._replace(field=order[each.field]) if isinstance(each, Cut) else each for each in tree
    ]
