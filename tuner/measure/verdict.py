"""What a worker is told about a problem, and how its report becomes a verdict."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition.kernel import as_error
from tuner.definition.problem import Problem
from tuner.measure.backend import CandidateError
from tuner.measure.protocol import GUARD_BYTES, Blob, Header

# One element may be this many times further off than the limit on the whole output.
ELEMENT_SLACK = 10
_FLOAT_POISON, _INTEGER_POISON = 0xFF, 0xA5


class Expectation:
    """A problem as a `load_problem` request, and the judge of the `check` replies to it."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.blobs: list[Blob] = []
        self._counts: dict[str, int] = {}
        scalars = {
            n: np.asarray(v).item() for n, v in problem.values.items() if n not in problem.arrays
        }
        self.request: Header = {
            "op": "load_problem",
            "arrays": [self._entry(name) for name in problem.arrays],
            "scalars": scalars,
        }

    @property
    def largest_buffer(self) -> int:
        """In bytes: an array with its guards, or a reference, which may be of a wider type."""
        arrays = (each["lead"] + each["bytes"] + 2 * GUARD_BYTES for each in self.request["arrays"])
        return max([0, *arrays, *map(len, self.blobs)])

    def judge(self, reply: Header, outputs: Mapping[str, NDArray[Any]]) -> float:
        """The result's error, if it passes."""
        problem = self.problem
        if reply["overrun"]:
            raise CandidateError("wrong", f"it wrote outside the bounds of {reply['overrun'][0]}")
        errors = [0.0]
        for name, found in reply["outputs"].items():
            squares = found["squares"]
            errors.append(math.sqrt(squares / self._counts[name]) if squares >= 0 else math.inf)
            if found["bad"]:
                message = f"{found['bad']:.0f} values of {name} are wrong, NaN or unwritten"
                raise CandidateError("wrong", message, _finite(errors[-1]))
        if problem.compare is not None and problem.expected is not None:
            errors.append(as_error(problem.compare(outputs, problem.expected)))
        error = float(np.max(errors))
        if not error <= problem.error_limit:
            message = f"its error, {error:.2g}, is over the limit of {problem.error_limit:.2g}"
            raise CandidateError("wrong", message, _finite(error))
        return error

    def _entry(self, name: str) -> Header:
        problem, array = self.problem, self.problem.arrays[name]
        dtype, content = np.dtype(array.dtype), problem.values.get(name)
        poison = _FLOAT_POISON if dtype.kind in "fc" else _INTEGER_POISON
        if content is not None:
            self.blobs.append(_as_blob(content))
        comparison = None
        if problem.expected is not None and problem.compare is None and name in problem.expected:
            expected = problem.expected[name].reshape(-1)
            if dtype.kind in "fc":
                comparison = self._expect_floats(name, expected, dtype)
            else:
                comparison = self._expect_integers(name, expected, dtype)
        return {
            "name": name,
            "bytes": array.bytes,
            "lead": int(problem.values.get(f"{name}_offset", 0)) * dtype.itemsize,
            "output": array.role != "input",
            "poison": poison if content is None else None,
            "comparison": comparison,
            "image": vars(array.as_image(name)) if array.image else None,
        }

    def _expect_floats(self, name: str, expected: NDArray[Any], dtype: np.dtype[Any]) -> Header:
        part, limit = np.finfo(dtype).dtype, self.problem.error_limit
        wide = np.promote_types(dtype, np.float32)
        # An exact result is the reference rounded to the output's type.
        values = np.ma.filled(expected, 0).astype(wide if limit else dtype).astype(wide, copy=False)
        values[np.ma.getmask(expected)] = complex(np.nan, np.nan) if dtype.kind == "c" else np.nan
        values = values.view(np.finfo(wide).dtype)
        size, self._counts[name] = _typical_size(values)
        self.blobs.append(_as_blob(values))
        scale = max(size, self.problem.typical, float(np.finfo(part).tiny))
        return {"kind": part.name, "scale": scale, "bound": ELEMENT_SLACK * limit}

    def _expect_integers(self, name: str, expected: NDArray[Any], dtype: np.dtype[Any]) -> Header:
        values = np.ma.filled(expected, 0).astype(dtype)
        if np.ma.is_masked(expected):
            poison = np.full(dtype.itemsize, _INTEGER_POISON, np.uint8).view(dtype)
            before = self.problem.values.get(name, poison).reshape(-1)
            values = np.where(np.ma.getmask(expected), before, values)
        self._counts[name] = values.size
        self.blobs.append(_as_blob(values))
        return {"kind": "bytes"}


def poisoned(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Which elements of an output that was read back were never written."""
    poison = _FLOAT_POISON if values.dtype.kind in "fc" else _INTEGER_POISON
    unwritten = (values.reshape(-1, 1).view(np.uint8) == poison).all(axis=1)
    return np.reshape(unwritten, values.shape)


def _typical_size(values: NDArray[Any]) -> tuple[float, int]:
    """The root mean square of the finite values, and their count."""
    squares, count = 0.0, 0
    for start in range(0, values.size, 1 << 18):
        chunk = values[start : start + (1 << 18)]
        finite = np.isfinite(chunk)
        chunk = (chunk if finite.all() else chunk[finite]).astype(np.float64)
        squares += float(np.einsum("i,i", chunk, chunk))
        count += chunk.size
    return math.sqrt(squares / max(1, count)), max(1, count)


def _as_blob(values: NDArray[Any]) -> Blob:
    return values.reshape(-1).view(np.uint8).data


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
