"""Ways to reach valid configurations that have not been tried."""

from collections.abc import Container, Iterable

import numpy as np

from tuner.definition.grid import Grid, Row, Rows
from tuner.definition.space import Point, Space


def mutants(grid: Grid, row: Row, count: int, rng: np.random.Generator) -> Rows:
    """Valid rows that differ from `row` in a few parameters, mostly by one step."""
    sizes = np.array(grid.sizes)
    free = np.flatnonzero(sizes > 1)
    rows = np.tile(np.array(row, np.int32), (count, 1))
    if not len(free):
        return rows[:0]
    changes = rng.choice([1, 2, 3, 4], count, p=[0.35, 0.35, 0.2, 0.1])
    for turn in range(4):
        chosen = np.flatnonzero(changes > turn)
        columns = rng.choice(free, len(chosen))
        steps = rng.choice([-1, 1], len(chosen))
        stepped = rows[chosen, columns] + steps
        stepped -= 2 * steps * ((stepped < 0) | (stepped >= sizes[columns]))
        jumps = rng.random(len(chosen)) < 0.25
        rows[chosen, columns] = np.where(jumps, rng.integers(0, sizes[columns]), stepped)
    return grid.valid(rows)


def neighbours(grid: Grid, row: Row) -> Rows:
    """The valid rows that differ from `row` in at most one parameter."""
    columns = np.repeat(np.arange(len(row)), grid.sizes)
    rows = np.tile(np.array(row, np.int32), (len(columns), 1))
    rows[np.arange(len(columns)), columns] = [index for size in grid.sizes for index in range(size)]
    return grid.valid(rows)


def steps_from(grid: Grid, row: Row) -> list[Row]:
    """The valid rows in which one parameter has the next larger or smaller value."""
    found = []
    for column, order in enumerate(map(grid.order, range(len(row)))):
        place = order.index(row[column])
        for index in (*order[place + 1 : place + 2], *order[max(0, place - 1) : place]):
            found.append((*row[:column], index, *row[column + 1 :]))
    return [each for each in found if grid.broken_rule(each) is None]


def first_untried(grid: int, rows: Iterable[Rows], tried: Container[Point]) -> Point | None:
    points = ((grid, tuple(row.tolist())) for row in rows)
    return next((point for point in points if point not in tried), None)


def random_untried(space: Space, tried: Container[Point], rng: np.random.Generator) -> Point | None:
    """None once the space is used up."""
    for index in rng.permutation(len(space.grids)).tolist():
        grid = space.grids[index]
        point = first_untried(index, grid.sample(64, rng), tried)
        if point is None:
            rows = grid.sample(20_000, rng) if grid.listed is None else rng.permutation(grid.listed)
            point = first_untried(index, rows, tried)
        if point is not None:
            return point
    return None


def nearest_untried(
    space: Space, point: Point, tried: Container[Point], rng: np.random.Generator
) -> Point | None:
    index, row = point
    rows = mutants(space.grids[index], row, 256, rng)
    rows = rows[np.abs(rows - np.array(row, np.int32)).sum(axis=1).argsort(kind="stable")]
    return first_untried(index, rows, tried) or random_untried(space, tried, rng)
