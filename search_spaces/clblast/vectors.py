"""The problems of the vector and matrix-vector routines, for timing and for validation alike.

All matrices are row-major. In complex precisions, a symmetric routine stands for the Hermitian one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.clblast.calls import enums, sizes
from tuner.clblast.families import Family
from tuner.clblast.library import AS_IS, LOWER, NON_UNIT, ROW_MAJOR, TRANSPOSED, UPPER
from tuner.definition import Argument, Array, Buffer, Field, Scalar, Shape, Tolerance, Values, Work

from .accuracy import library_tolerance, mixed_tolerance

_COPIES = ("axpy", "axpyBatched", "copy", "had", "scal", "swap")
_REDUCTIONS = ("dot", "dotc", "amax", "asum", "nrm2")
_UPDATES = ("ger", "gerc", "syr", "spr", "syr2", "spr2")
_TRIANGULAR = ("trmv", "tbmv", "tpmv", "trsv")
_PRODUCTS = ("gemv", "gbmv", "symv", "sbmv", "spmv", *_TRIANGULAR)
_RECTANGULAR = ("gemv", "gbmv", "ger", "gerc")
_ONE_VECTOR = ("scal", "amax", "asum", "nrm2", "syr", "spr", *_TRIANGULAR)
_READERS = {"axpy": _COPIES, "dot": _REDUCTIONS, "ger": _UPDATES, "gemv": _PRODUCTS}
_ALPHA = 2.0
_BETA = 0.5
_BELOW = 2  # diagonals of a band matrix
_ABOVE = 3
_BATCH = 3
# m, n, the bits of `flip`, and whether the operands have offsets and gaps.
_CASES = ((7, 5, 0, 1), (131, 67, 1, 0), (65, 300, 2, 1), (512, 256, 3, 0), (259, 263, 3, 1))


@dataclass(frozen=True)
class Call:
    """`flip` transposes the matrix with its bit 1, and takes the lower triangle with its bit 2."""

    routine: str
    dtype: np.dtype[Any]
    m: int
    n: int
    flip: int = 0
    offset: int = 0
    gap: int = 0

    @property
    def _rows(self) -> int:
        return self.m if self.routine in _RECTANGULAR else self.n

    @property
    def _is_transposed(self) -> bool:
        return bool(self.flip & 1) and self.routine in ("gemv", "gbmv", *_TRIANGULAR)

    @property
    def _band(self) -> tuple[int, int]:
        """How many diagonals are stored below the main one, and how many above."""
        is_banded = self.routine[1] == "b"
        below, above = (_BELOW, _ABOVE) if is_banded else (self._rows, self.n)
        if self.routine in _RECTANGULAR:
            return below, above
        return (above, 0) if self.flip & 2 else (0, above)

    @property
    def _ld(self) -> int:
        return self.gap + (sum(self._band) + 1 if self.routine[1] == "b" else self.n)

    @property
    def _lengths(self) -> dict[str, int]:
        """Of the vectors. Those of a batch follow each other."""
        x, y = self.n, self._rows
        if self.routine in ("ger", "gerc") or self._is_transposed:
            x, y = y, x
        count = _BATCH if self.routine == "axpyBatched" else 1
        lengths = {"x": x * count} | ({} if self.routine in _ONE_VECTOR else {"y": y * count})
        return lengths | ({"z": y} if self.routine == "had" else {})

    @property
    def _written(self) -> Sequence[str]:
        if self.routine in (*_REDUCTIONS, *_UPDATES):
            return ["result" if self.routine in _REDUCTIONS else "a"]
        return ["x", "y"] if self.routine == "swap" else list(self._lengths)[-1:]

    def arrays(self) -> dict[str, Array]:
        counts = {name: length * (1 + self.gap) for name, length in self._lengths.items()}
        if self.routine in _REDUCTIONS:
            counts["result"] = 1
        elif self.routine not in _COPIES:
            is_packed = self.routine[1] == "p"
            counts["a"] = self.n * (self.n + 1) // 2 if is_packed else self._rows * self._ld
        return {
            name: Array(
                (self.offset + count,),
                "uint32" if (name, self.routine) == ("result", "amax") else self.dtype,
                "inout" if name in self._written else "input",
            )
            for name, count in counts.items()
        }

    def arguments(self) -> list[Argument]:
        def operand(name: str, *steps: int) -> list[Argument]:
            return [Buffer(name), sizes(self.offset, *steps)] if name in self.arrays() else []

        routine, step = self.routine, 1 + self.gap
        steps = (step, self.n * step) if routine == "axpyBatched" else (step,)
        x, y, z = (operand(name, *steps) for name in "xyz")
        alpha, beta = Scalar("alpha", self.dtype.name), Scalar("beta", self.dtype.name)
        if routine in _REDUCTIONS:
            return [sizes(self.n), *operand("result"), *x, *y]
        if routine in _COPIES:
            first = [] if routine in ("copy", "swap") else [alpha]
            last: list[Argument] = [beta, *z] if z else []
            count = [sizes(_BATCH)] if routine == "axpyBatched" else []
            return [sizes(self.n), *first, *x, *y, *last, *count]
        a = operand("a") if routine[1] == "p" else operand("a", self._ld)
        is_general = routine in _RECTANGULAR
        modes = [ROW_MAJOR, *([] if is_general else [LOWER if self.flip & 2 else UPPER])]
        if routine in ("gemv", "gbmv", *_TRIANGULAR):
            modes.append(TRANSPOSED if self._is_transposed else AS_IS)
        if routine in _TRIANGULAR:
            modes.append(NON_UNIT)
        band = (self._band if is_general else (_ABOVE,)) if routine[1] == "b" else ()
        extents = (self.m, self.n) if is_general else (self.n,)
        head = [enums(*modes), sizes(*extents, *band)]
        if routine in _UPDATES:
            return [*head, alpha, *x, *y, *a]
        return [*head, *a, *x] if routine in _TRIANGULAR else [*head, alpha, *a, *x, beta, *y]

    def inputs(self, rng: np.random.Generator) -> Values:
        values: dict[str, Any] = {"alpha": _ALPHA, "beta": _BETA}
        for name, array in self.arrays().items():
            parts = rng.random((2 if self.dtype.kind == "c" else 1, array.count)) * 2 - 1
            values[name] = parts[0] + 1j * parts[1] if len(parts) == 2 else parts[0]
        if self.routine == "amax":  # one clear answer, however a complex size is defined
            values["result"] = np.zeros(self.offset + 1)
            self._vector(values, "x")[rng.integers(self.n)] = 3
        elif "a" in values and self.routine not in _RECTANGULAR:
            diagonal = self._places().diagonal()
            if self.routine == "trsv":  # well conditioned, so as exact as a product
                values["a"] /= self.n
            values["a"][diagonal] = values["a"][diagonal].real + 2
        return values

    def reference(self, given: Values) -> Values:
        values = {
            name: given[name].astype(np.promote_types(array.dtype, np.float64))
            for name, array in self.arrays().items()
        }
        x, y, z = (self._vector(values, name if name in values else "x") for name in "xyz")
        if self.routine in _REDUCTIONS:
            self._reduce(values["result"][self.offset :], x, y)
        elif self.routine in _UPDATES:
            self._update(values["a"], x, y)
        elif self.routine in _PRODUCTS:
            self._multiply(values["a"], x, y)
        elif self.routine == "had":
            z[:] = _ALPHA * x * y + _BETA * z
        elif self.routine == "swap":
            x[:], y[:] = y.copy(), x.copy()
        else:
            y[:] = {"copy": x, "scal": _ALPHA * x}.get(self.routine, _ALPHA * x + y)
        return {name: values[name] for name in self._written}

    def tolerance(self, shape: Shape) -> Tolerance:
        is_sum = self.routine in (*_REDUCTIONS, *_PRODUCTS)
        tolerance = library_tolerance if self.routine[:3] == "dot" else mixed_tolerance
        return tolerance(shape, self._lengths["x"] if is_sum else 1)

    def work(self) -> Work:
        return Work(bytes=sum(a.bytes * (1 + (a.role == "inout")) for a in self.arrays().values()))

    def _vector(self, values: Values, name: str) -> NDArray[Any]:
        view: NDArray[Any] = values[name][self.offset :: 1 + self.gap]
        return view

    def _places(self) -> NDArray[np.int64]:
        """Where each element of the matrix is stored; -1 if it is not."""
        (row, column), (below, above) = np.ogrid[: self._rows, : self.n], self._band
        is_stored = (row - column <= below) & (column - row <= above)
        places = row * self._ld + (column - row + below if self.routine[1] == "b" else column)
        if self.routine[1] == "p":
            places = is_stored.cumsum().reshape(is_stored.shape) - 1
        return np.where(is_stored, self.offset + places, -1)

    def _reduce(self, result: NDArray[Any], x: NDArray[Any], y: NDArray[Any]) -> None:
        if self.routine in ("asum", "nrm2"):  # they leave the imaginary part alone
            parts = np.concatenate([x.real, x.imag])
            result.real[0] = np.linalg.norm(parts, 1 if self.routine == "asum" else 2)
        elif self.routine == "amax":
            result[0] = np.abs(x).argmax()
        else:
            result[0] = (x.conj() if self.routine == "dotc" else x) @ y

    def _update(self, a: NDArray[Any], x: NDArray[Any], y: NDArray[Any]) -> None:
        change, places = np.outer(x, y if self.routine == "ger" else y.conj()), self._places()
        if self.routine.endswith("2"):
            change += change.conj().T
        a[places[places >= 0]] += _ALPHA * change[places >= 0]

    def _multiply(self, a: NDArray[Any], x: NDArray[Any], y: NDArray[Any]) -> None:
        places = self._places()
        matrix = np.where(places >= 0, a[places], 0)
        if self.routine[0] == "s":
            matrix += matrix.conj().T - np.diag(matrix.diagonal())
        matrix = matrix.T if self._is_transposed else matrix
        if self.routine in _TRIANGULAR:
            x[:] = np.linalg.solve(matrix, x) if self.routine == "trsv" else matrix @ x
        else:
            y[:] = _ALPHA * (matrix @ x) + _BETA * y


def problem(call_of: Callable[[Shape], Call]) -> dict[str, Any]:
    return {
        "arrays": lambda s: call_of(s).arrays(),
        "inputs": lambda s, rng: call_of(s).inputs(rng),
        "reference": lambda s, values: call_of(s).reference(values),
        "tolerance": lambda s: call_of(s).tolerance(s),
        "work": lambda s: call_of(s).work(),
    }


def _sibling(s: Shape) -> Call:
    return Call(s.routine, s.dtype, s.m, s.n, s.flip, 3 * s.gaps, s.gaps)


def reads(family: Family) -> bool:
    return family.routine in (*_READERS, "trsv")


def cases(family: Family) -> list[Values]:
    """The two fast kernels of gemv run only for whole tiles of a plain matrix."""
    is_fast = family.name.startswith("xgemv_fast")
    routines = ("gemv", "trsv") if is_fast else _READERS.get(family.routine, ("trsv",))
    found: list[tuple[object, ...]] = [(routine, *each) for routine in routines for each in _CASES]
    if is_fast:  # one side may hold whole tiles while the other does not
        sides = [(2048, 1 << bit) for bit in range(2, 11)]
        found += [
            ("gemv", *each[::way], flip, 0) for each in sides for way in (1, -1) for flip in (0, 1)
        ]
    return [dict(zip(("routine", "m", "n", "flip", "gaps"), each, strict=True)) for each in found]


def arguments(shape: Shape) -> list[Argument]:
    return _sibling(shape).arguments()


def forced(shape: Shape) -> dict[str, dict[str, int]]:
    return {}


PROBLEM: dict[str, Any] = problem(_sibling) | {
    "fields": (
        Field("routine", choices=(*_COPIES, *_REDUCTIONS, *_UPDATES, *_PRODUCTS)),
        *map(Field, "mn"),
        *(Field(name, minimum=0) for name in ("flip", "gaps")),
    )
}
