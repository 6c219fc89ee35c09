"""All that a running task reads from the database, and writes to it."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tuner.definition.registry import location_of
from tuner.definition.shape import Shape
from tuner.definition.space import Space
from tuner.runtime.definitions import is_stale
from tuner.store.reader import Reader
from tuner.store.records import Key, Record
from tuner.tuning.budget import Effort, Start, key_of
from tuner.tuning.combined import CombinedSpace
from tuner.tuning.history import TrialStore
from tuner.tuning.warm_start import shared_start, warm_start

if TYPE_CHECKING:
    from tuner.store.database import Database


class TaskStore:
    """With no `database`, nothing is read or stored. A fleet's agents call it from afar.

    A `shape` names another problem than the task's own: one size of a range, or a smaller one.
    """

    def __init__(self, space: Space, database: "Database | None" = None) -> None:
        self._space, self._database = space, database
        self._kernel = space.largest.kernel if isinstance(space, CombinedSpace) else space.kernel

    def trial_store(self, shape: Shape | None = None) -> TrialStore | None:
        if self._database is None:
            return None
        key = key_of(self._at(shape), isinstance(self._space, CombinedSpace))
        return self._database.trial_store(key, self._kernel.fields, location_of(self._kernel))

    def start(self, effort: Effort, shape: Shape | None = None) -> Start:
        space, path = self._at(shape), self._database.path if self._database else None
        if isinstance(space, CombinedSpace):
            return shared_start(space, effort, path)
        return warm_start(space, effort, path)

    def parts(self, wholly: bool = False) -> list[Record]:
        """The stored parts that lie inside the task's range, wholly or at all."""
        if self._database is None:
            return []
        with Reader(self._database.path) as reader:
            return reader.parts(key_of(self._space), wholly=wholly)

    def winners(self) -> list[Record]:
        """The stored winner, or the parts that fill the range. None if any needs tuning again."""
        space = self._space
        if space.shape.ranges:
            records = self.parts(wholly=True)
            if sum(_volume(part.key) for part in records) != _volume(key_of(space)):
                return []
        else:
            store = self.trial_store()
            records = [record] if store and (record := store.record()) else []
        if any(each.busy or is_stale(each, self._kernel, space.device) for each in records):
            return []
        return records

    def replace_parts(self, parts: Sequence[Record]) -> None:
        if self._database is not None:
            whole, kernel = key_of(self._space), self._kernel
            self._database.replace_range(whole, parts, kernel.fields, location_of(kernel))

    def withdraw(self, record: Record) -> None:
        if self._database is not None:
            self._database.drop_record(record)

    def _at(self, shape: Shape | None) -> Space:
        return self._space if shape is None else self._space.at(shape)


def _volume(key: Key) -> int:
    return math.prod(high + 1 - low for low, high in key.ranges.values())
