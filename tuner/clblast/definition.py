"""What the definitions of CLBlast's kernels have beyond any other's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tuner.clblast.families import STOCK
from tuner.definition.grid import Grid
from tuner.definition.kernel import Kernel, Values
from tuner.definition.parameters import ALGORITHM
from tuner.definition.shape import Shape
from tuner.definition.space import Narrowing
from tuner.devices.device import Device
from tuner.tuning.combined import CombinedSpace, Member

_AWKWARD_SHAPES = 24


@dataclass(frozen=True, eq=False)
class LibraryKernel(Kernel):
    """The library keeps one setting for every problem, so a winner has more to pass."""

    large_shapes: Callable[[Device], Sequence[Values]] = lambda device: ()
    telling_values: Callable[[Sequence[Shape]], Narrowing] = lambda shapes: {}
    """Leaves out the values that these shapes cannot tell from others."""
    routes: Sequence[Values] = ({},)
    """The exam is taken once with each of these changes to its shapes."""

    def exam(self, precision: str, device: Device) -> list[Shape]:
        assert self.awkward_shape is not None
        rng = np.random.default_rng(0)
        awkward = [self.awkward_shape(rng) for _ in range(_AWKWARD_SHAPES)]
        shapes = (*awkward, *self.large_shapes(device))
        return [self.shape({**each, **way}, precision) for way in self.routes for each in shapes]


class LibrarySpace(CombinedSpace):
    """Its default is the stock setting, however it is narrowed."""

    def __init__(self, members: Sequence[Member], narrowing: Narrowing | None = None) -> None:
        kernel = members[0].space.kernel
        assert isinstance(kernel, LibraryKernel)
        given = {name.upper(): values for name, values in (narrowing or {}).items()}
        if STOCK not in (str(value).lower() for value in given.get(ALGORITHM, ())):
            given = {**kernel.telling_values([each.space.shape for each in members]), **given}
        super().__init__(members, given)
        self.exam = kernel.exam(self.shape.precision, self.device)
        stock = self.kernel.algorithm_of({ALGORITHM: STOCK})
        assert stock is not None
        others = [grid for grid in self.grids if grid.algorithm.name != STOCK]
        self.grids = [Grid(stock, self.shape, self.device), *others]
        self.default = {ALGORITHM: STOCK}
