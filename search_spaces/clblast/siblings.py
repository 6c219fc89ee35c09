"""Small, ragged problems for the matrix routines that read parameters which another one tunes.

All matrices are row-major. `flip` transposes A, or moves it to the right and takes its lower half.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.clblast.calls import enums, sizes
from tuner.clblast.families import Family, Overrides
from tuner.clblast.library import (
    AS_IS,
    CONJUGATED,
    CROSS_CORRELATION,
    LEFT,
    LOWER,
    NON_UNIT,
    RIGHT,
    ROW_MAJOR,
    TRANSPOSED,
    UPPER,
)
from tuner.definition import Argument, Array, Buffer, Field, Scalar, Shape, Values

from .accuracy import mixed_tolerance
from .products import ALWAYS_DIRECT, switch_at

_BATCHED = ("gemmStridedBatched", "gemmBatched")
_OVER_GEMM = (*_BATCHED, "symm", "hemm", "trmm", "trsm")
_RANK_UPDATES = ("syrk", "syr2k", "herk", "her2k")
_UNFOLDING = ("im2col", "col2im")
_SIZES = ((50, 70, 33, 0), (131, 67, 97, 1), (128, 128, 64, 0), (7, 1, 5, 1), (259, 263, 130, 0))
_BATCH = 3
_WINDOW = 3
_ALPHA = 2.0
_BETA = 0.5


def cases(family: Family) -> list[Values]:
    """`route` steers a product to the kernel that reads the family's parameters."""
    routes: dict[str, tuple[str, ...]] = {"indirect": (*_RANK_UPDATES, *_OVER_GEMM)}
    match family.name:
        case "xconvgemm":
            routes = {}
        case "xgemm":
            routes["direct"] = _BATCHED
        case "xgemm_direct":
            routes = {"direct": _OVER_GEMM}
        case "gemm_routine":
            routes = {"any": _OVER_GEMM}
        case _:
            routes["indirect"] += ("gemm",)
            routes["any"] = _UNFOLDING if family.name == "copy" else ()
    return [
        {
            "routine": routine,
            "route": route,
            **dict(zip(("m", "n", "k", "flip"), each, strict=True)),
        }
        for route, routines in routes.items()
        for routine in routines
        for each in _SIZES
    ]


def forced(shape: Shape) -> Overrides:
    if shape.route == "any":
        return {}
    return switch_at(ALWAYS_DIRECT if shape.route == "direct" else 0)


def _extents(s: Shape) -> dict[str, tuple[int, ...]]:
    """The last array is the one that is written."""
    a = (s.k, s.m) if s.flip else (s.m, s.k)
    side = (s.n, s.n) if s.flip else (s.m, s.m)
    if s.routine in _UNFOLDING:
        image, columns = (2, s.m, s.n), (2, _WINDOW, _WINDOW, s.m, s.n)
        return {"a": image, "c": columns} if s.routine == "im2col" else {"a": columns, "c": image}
    if s.routine in _RANK_UPDATES:
        return {"a": a, **({"b": a} if "2" in s.routine else {}), "c": (s.m, s.m)}
    if s.routine in ("symm", "hemm", "trmm", "trsm"):
        return {"a": side, **({"b": (s.m, s.n)} if s.routine[:2] != "tr" else {}), "c": (s.m, s.n)}
    batch = (_BATCH,) if s.routine in _BATCHED else ()
    return {"a": (*batch, *a), "b": (*batch, s.k, s.n), "c": (*batch, s.m, s.n)}


def arguments(s: Shape) -> list[Argument]:
    def matrix(name: str) -> list[Argument]:
        if (extents := _extents(s).get(name)) is None:
            return []
        stride = [extents[1] * extents[2]] if s.routine in _BATCHED else []
        return [Buffer(name), sizes(0, extents[-1], *stride)]

    if s.routine in _UNFOLDING:
        geometry = sizes(2, s.m, s.n, _WINDOW, _WINDOW, *[1] * 6)
        return [enums(CROSS_CORRELATION), geometry, Buffer("a"), sizes(0), Buffer("c"), sizes(0)]
    alpha, beta = Scalar("alpha", s.dtype.name), Scalar("beta", s.dtype.name)
    turn, side, half = (TRANSPOSED, RIGHT, LOWER) if s.flip else (AS_IS, LEFT, UPPER)
    if s.routine in ("trmm", "trsm"):
        modes = enums(ROW_MAJOR, side, half, AS_IS, NON_UNIT)
        return [modes, sizes(s.m, s.n), alpha, *matrix("a"), *matrix("c")]
    operands = [alpha, *matrix("a"), *matrix("b"), beta, *matrix("c")]
    if s.routine in _RANK_UPDATES:
        turn = CONJUGATED if s.flip and s.routine[0] == "h" else turn
        return [enums(ROW_MAJOR, half, turn), sizes(s.m, s.k), *operands]
    if s.routine in ("symm", "hemm"):
        return [enums(ROW_MAJOR, side, half), sizes(s.m, s.n), *operands]
    count = [sizes(_BATCH)] if s.routine in _BATCHED else []
    return [enums(ROW_MAJOR, turn, AS_IS), sizes(s.m, s.n, s.k), *operands, *count]


def _inputs(s: Shape, rng: np.random.Generator) -> Values:
    values: dict[str, Any] = {"alpha": _ALPHA, "beta": _BETA}
    if s.routine == "trsm":  # well conditioned, so that the solution is as exact as a product
        size = _extents(s)["a"][0]
        values["a"] = rng.uniform(-1, 1, (size, size)) / size + 2 * np.eye(size)
    if s.routine[0] == "h":  # a Hermitian matrix has a real diagonal
        extents = _extents(s)[name := "a" if s.routine == "hemm" else "c"]
        values[name] = rng.uniform(-1, 1, extents) + 1j * rng.uniform(-1, 1, extents)
        np.fill_diagonal(values[name].imag, 0)
    return values


def _reference(s: Shape, values: Values) -> Values:
    wide = np.promote_types(s.dtype, np.float64)
    a, b, c = (np.array(values.get(name, values["a"]), wide) for name in "abc")
    if s.routine in _UNFOLDING:
        return {"c": _unfolded(s, a, c)}
    half = np.tril if s.flip else np.triu

    def mirrored(matrix: NDArray[Any]) -> NDArray[Any]:
        return matrix.conj().T if s.routine[0] == "h" else matrix.T

    if s.routine in _RANK_UPDATES:
        product = mirrored(a) @ b if s.flip else a @ mirrored(b)
        if "2" in s.routine:
            product = product + mirrored(product)
        updated = _ALPHA * product + _BETA * c
        return {"c": np.where(half(np.ones(c.shape, bool)), updated, c)}
    if s.routine in ("symm", "hemm"):
        a = half(a) + mirrored(half(a)) - np.diag(a.diagonal())
        return {"c": _ALPHA * (b @ a if s.flip else a @ b) + _BETA * c}
    if s.routine in ("trmm", "trsm"):
        factor = half(a) if s.routine == "trmm" else np.linalg.inv(half(a))
        return {"c": _ALPHA * (c @ factor if s.flip else factor @ c)}
    return {"c": _ALPHA * (a.swapaxes(-1, -2) if s.flip else a) @ b + _BETA * c}


def _unfolded(s: Shape, a: NDArray[Any], c: NDArray[Any]) -> NDArray[Any]:
    image = np.pad(a if s.routine == "im2col" else c, ((0, 0), (1, 1), (1, 1)))
    for row, column in np.ndindex(_WINDOW, _WINDOW):
        window = image[:, row : row + s.m, column : column + s.n]
        if s.routine == "im2col":
            c[:, row, column] = window
        else:
            window += a[:, row, column]
    return c if s.routine == "im2col" else image[:, 1:-1, 1:-1]


PROBLEM: dict[str, Any] = {
    "fields": (
        Field("routine", choices=("gemm", *_OVER_GEMM, *_RANK_UPDATES, *_UNFOLDING)),
        Field("route", choices=("any", "direct", "indirect")),
        *map(Field, "mnk"),
        Field("flip", minimum=0),
    ),
    "arrays": lambda s: {
        name: Array(extents, s.dtype, "inout" if name == "c" else "input")
        for name, extents in _extents(s).items()
    },
    "inputs": _inputs,
    "reference": _reference,
    "tolerance": lambda s: mixed_tolerance(s, max(s.m, s.n, s.k)),
}
