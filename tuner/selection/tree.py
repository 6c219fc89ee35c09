"""A decision tree that cuts shapes apart wherever they want different configurations."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuner.selection.covering import Losses

Between = Callable[[int, int, int], int]
"""From a field's index and two neighbouring values, the last value on the lower side of a cut."""


class Cut(NamedTuple):
    """A shape whose field is `at` or less goes on at the node `below`."""

    field: int
    at: int
    below: int
    above: int


Tree = list[Cut | list[int]]
"""The root comes first. A leaf is a list: of a table's rows, or of a selector's candidates."""


class _Split(NamedTuple):
    gain: float
    field: int
    ends: tuple[int, int]
    below: list[int]
    above: list[int]


def grow(
    points: NDArray[np.int64], losses: Losses, least_gain: float, most: int, between: Between
) -> Tree:
    """Makes the cut that gains most, again and again, up to `most` leaves.

    `points` has the fields' values for each row. Of equally good cuts, the last field's is made.
    """
    tree: Tree = [list(range(len(points)))]
    splits = {0: _best_split(points, losses, np.arange(len(points)))}
    while len(splits) < most:
        node = max(splits, key=lambda each: splits[each].gain)
        if (split := splits.pop(node)).gain < least_gain:
            break
        tree[node] = Cut(split.field, between(split.field, *split.ends), len(tree), len(tree) + 1)
        for rows in (split.below, split.above):
            splits[len(tree)] = _best_split(points, losses, np.array(rows))
            tree.append(rows)
    return tree


def leaf_of(tree: Tree, point: Sequence[int]) -> list[int]:
    node = tree[0]
    while isinstance(node, Cut):
        node = tree[node.below if point[node.field] <= node.at else node.above]
    return node


def leaves(
    tree: Tree, box: Sequence[tuple[int, int]], node: int = 0
) -> Iterator[tuple[list[tuple[int, int]], list[int]]]:
    """Each leaf, after the least and the largest value of each field that reach it."""
    if not isinstance(cut := tree[node], Cut):
        yield list(box), cut
        return
    low, high = box[cut.field]
    for span, child in (((low, cut.at), cut.below), ((cut.at + 1, high), cut.above)):
        yield from leaves(tree, [*box[: cut.field], span, *box[cut.field + 1 :]], child)


def _best_split(points: NDArray[np.int64], losses: Losses, rows: NDArray[np.intp]) -> _Split:
    best = _Split(-1.0, 0, (0, 0), [], [])
    for field in np.ptp(points[rows], axis=0).nonzero()[0].tolist():
        order = rows[np.argsort(points[rows, field], kind="stable")]
        values, sums = points[order, field], losses[order].cumsum(axis=0)
        gains = sums[-1].min() - sums[:-1].min(axis=1) - (sums[-1] - sums[:-1]).min(axis=1)
        gains = np.where(values[:-1] < values[1:], gains.round(9), -1)
        if gains[at := int(gains.argmax())] >= best.gain:
            ends = int(values[at]), int(values[at + 1])
            best = _Split(
                gains[at], field, ends, order[: at + 1].tolist(), order[at + 1 :].tolist()
            )
    return best
