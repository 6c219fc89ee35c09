"""What a worker is told about a problem, and how its report becomes a verdict."""

import math
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuner.definition.kernel import as_error
from tuner.definition.problem import Problem
from tuner.definition.shape import is_floating
from tuner.definition.structures import expected_fields, fields_of
from tuner.measure.backend import CandidateError
from tuner.measure.protocol import GUARD_BYTES, Blob, Header
from tuner.measure.scales import (
    ORDINARY,
    Evidence,
    crossing_scale,
    noise_scale,
    ordinary_scale,
    scales_of,
)
from tuner.measure.sensitivity import rounding_step

# One element may be this many times further off than the limit on the whole output.
ELEMENT_SLACK = 10
_FLOAT_POISON = 0xFF
_INTEGER_POISON = 0xA5
_SETTINGS = 3  # the values that follow a reference, as compare.cl lists them
_WIDE_RANGE = 1e-3
_SMALL_VALUES_NOTE = (
    "; small values are checked relative to themselves, so if theirs need not be accurate, give "
    "the tolerance as Tolerance(typical=SIZE)"
)

Data = NDArray[Any]


class Misses(NamedTuple):
    """One output beside its reference. A complex one has its two parts on a last axis."""

    got: Data
    expected: Data
    errors: Data
    untouched: Data
    limit: float
    """For one element."""


class _Floats:
    """A reference in the form that compare.cl reads; `compare` is that kernel, on the host."""

    def __init__(
        self,
        expected: Data,
        before: Data | None,
        dtype: np.dtype[Any],
        problem: Problem,
        evidence: Evidence | None,
    ) -> None:
        is_bfloat = dtype.name == "bfloat16"  # which has float32's range
        part = dtype if is_bfloat else np.finfo(dtype).dtype
        wide = np.promote_types(dtype, np.float32)
        self.part, self.limit, self.note = part, problem.limit_of(dtype), ""
        self._is_complex = dtype.kind == "c"
        count = expected.size * (dtype.itemsize // part.itemsize)
        length = count + _SETTINGS + (0 if evidence is None else count)
        self.stored = np.empty(length, np.finfo(wide).dtype)
        self._values, settings, self._scales = np.split(self.stored, [count, count + _SETTINGS])
        with np.errstate(over="ignore", invalid="ignore"):
            data = np.ma.filled(expected, 0)
            # An exact result is the reference rounded to the output's type.
            self._values.view(wide)[:] = data if self.limit else data.astype(dtype)
            if part.itemsize == 2:
                self._values[np.isinf(self._values.astype(part))] *= np.inf
        self.nans = np.isnan(self._values)
        self._values[self.nans] = np.nan
        if np.ma.is_masked(expected):
            self._values.view(np.uint8).reshape(expected.size, -1)[np.ma.getmask(expected)] = (
                _FLOAT_POISON
            )
        self._before = None if before is None else np.ascontiguousarray(before).view(part)

        self._choose_scales(problem.tolerance.typical, evidence)
        settings[:] = self._high, evidence is not None, is_bfloat
        bound = ELEMENT_SLACK * self.limit
        self.comparison = {"kind": f"float{8 * part.itemsize}", "scale": self._low, "bound": bound}

    def _choose_scales(self, typical: float, evidence: Evidence | None) -> None:
        """Without evidence, a size up to `_high` has the scale `_low`. A larger one is its own."""
        numbers, is_finite = np.finfo(self.stored.dtype), np.isfinite(self._values)
        # Devices may flush denormals to zero, which must not count as an error. Those of fp16 are
        # ordinary results.
        is_half = self.part == np.float16
        floor = float(np.finfo(np.float16).tiny if is_half else numbers.tiny / numbers.eps)
        floor = max(floor, typical)
        if self.limit and (evidence is not None or not typical):
            floor = max(floor, crossing_scale(self._values[is_finite]))
        self._low = self._high = floor
        if evidence is not None:
            values = np.where(is_finite, self._values, 0).astype(np.float64)
            sensitivities, errors = (np.broadcast_to(each, values.shape) for each in evidence)
            scales = scales_of(values, sensitivities, is_complex=self._is_complex)
            # The output's own rounding would hide the noise of a narrower type.
            if self.part.itemsize >= 4 and self.limit:
                step = rounding_step(self.part)
                floor = max(
                    floor, noise_scale(values, errors, scales.clip(floor), self.limit, step)
                )
            self._scales[:] = np.clip(scales, floor, numbers.max)
            has_terms = scales > 0
            if not typical and np.any(self._scales[is_finite] < _WIDE_RANGE * scales.max()):
                self.note = _SMALL_VALUES_NOTE
        else:
            has_terms = self._values != 0
            if typical:
                self._high = min(ORDINARY * floor, float(numbers.max))
                self._low = ordinary_scale(np.abs(self._values), floor)
        # A zero that has no terms adds nothing to a relative L2 error, so it is not counted.
        self.count = max(1, np.count_nonzero(is_finite if typical else is_finite & has_terms))

    def may_cancel(self, error: float, bad: float, problem: Problem) -> bool:
        """Whether sums that cancel could be the cause of a failure, or of an inflated error."""
        has_failed = bool(bad) or error > self.limit
        if problem.tolerance.typical:  # it already allows for cancellation in the ordinary elements
            return has_failed and bool(np.any(np.abs(self._values) > self._high))
        return has_failed or (error > rounding_step(self.part) and not problem.only_verdict)

    def errors(self, got: Data) -> Data:
        """0 where either value is not finite."""
        with np.errstate(over="ignore", invalid="ignore"):
            errors: Data = np.subtract(got.view(self.part), self._values, dtype=self._values.dtype)
        errors[~np.isfinite(errors)] = 0
        return errors

    def compare(self, got: Data) -> Header:
        bad, _, distance, scale, size = self._against(got)
        with np.errstate(over="ignore"):
            far = distance > ELEMENT_SLACK * self.limit * np.maximum(size, scale)
            return {"squares": np.square(distance / scale).sum(), "bad": bad.sum() + far.sum()}

    def misses(self, got: Data) -> tuple[Data, Data, Data]:
        """Its numbers, the expected ones, and the relative error of each."""
        bad, finite, distance, scale, size = self._against(got)
        errors = np.where(bad, np.inf, 0.0)
        errors[finite] = distance / np.maximum(size, scale)
        return got.view(self.part), self._values, errors

    def _against(self, got: Data) -> tuple[Data, ...]:
        """Which are bad and which finite; and of the finite, their distances, scales and sizes."""
        got, want = got.view(self.part), self._values
        kept = poisoned(want)
        finite = np.isfinite(got) & np.isfinite(want)
        bad = ~(kept | finite | (got == want) | (np.isnan(got) & np.isnan(want)))
        if self._before is None:
            bad |= kept & ~poisoned(got, _INTEGER_POISON)
        else:
            bad |= kept & (got.view(f"u{got.itemsize}") != self._before.view(f"u{got.itemsize}"))
        size = np.abs(want[finite]).astype(np.float64)
        if len(self._scales):
            scale = self._scales[finite]
        else:
            scale = np.where(size > self._high, size, self._low)
        with np.errstate(over="ignore"):
            return bad, finite, np.abs(got[finite].astype(np.float64) - want[finite]), scale, size


class _Integers:
    """They must match exactly."""

    limit = 0.0
    count = 1

    def __init__(self, name: str, expected: Data, before: Data | None, dtype: np.dtype[Any]):
        self.comparison, self.note = {"kind": "bytes"}, ""
        values = np.ma.filled(expected, 0)
        if values.dtype.kind == "f" and dtype.kind != "b":
            values = self._whole(name, values, dtype)
        self.stored = values.astype(dtype)
        if np.ma.is_masked(expected):
            poison = np.full(dtype.itemsize, _INTEGER_POISON, np.uint8).view(dtype)
            kept = poison if before is None else before
            self.stored = np.where(np.ma.getmask(expected), kept, self.stored)

    def compare(self, got: Data) -> Header:
        return {"squares": 0.0, "bad": np.count_nonzero(got != self.stored)}

    def misses(self, got: Data) -> tuple[Data, Data, Data]:
        return got, self.stored, np.where(got != self.stored, np.inf, 0.0)

    def _whole(self, name: str, values: Data, dtype: np.dtype[Any]) -> Data:
        """3.9999999999999996 stands for 4. A true fraction is cut, as a cast in C cuts it."""
        nearest, rounding = np.rint(values), 8 * float(np.finfo(values.dtype).eps)
        is_whole = np.isclose(values, nearest, rounding, rounding)
        if not is_whole.all():
            cause = (
                f"the reference for {name}, an array of {dtype}, holds floats that are not whole"
            )
            self.note = f"; {cause}"
            warnings.warn(
                f"{cause}; they are cut towards zero, so round them yourself", stacklevel=1
            )
        return np.where(is_whole, nearest, values)


class Expectation:
    """A problem as a `load_problem` request, and the judge of the `check` replies to it.

    The worker compares arrays of numbers. Arrays of structures are compared here, field by field.
    `evidence` is None until it has been measured.
    """

    def __init__(self, problem: Problem, evidence: Mapping[str, Evidence] | None = None) -> None:
        self.problem, self._evidence = problem, evidence
        self.blobs: list[Blob] = []
        self._references: dict[str, _Floats | _Integers] = {}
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

    @property
    def structures(self) -> list[str]:
        """The outputs that `judge` must be given, unless the definition compares for itself."""
        arrays = self.problem.arrays
        return [name for name in self.problem.outputs if np.dtype(arrays[name].dtype).names]

    @property
    def inexact(self) -> dict[str, _Floats]:
        """The outputs and fields that may have rounding errors."""
        references = self._references.items()
        return {n: each for n, each in references if isinstance(each, _Floats) and each.limit}

    def judge(self, reply: Header, outputs: Mapping[str, Data]) -> float:
        """The largest error of any output, if each passes."""
        problem, errors = self.problem, [0.0]
        assert problem.expected is not None
        if problem.compare is not None:
            return _within(
                as_error(problem.compare(outputs, problem.expected)), problem.error_limit
            )
        for name, (error, bad) in self._findings(reply, outputs).items():
            reference = self._references[name]
            if bad:
                message = f"{bad:.0f} values of {name} are wrong, NaN or unwritten"
                if reference.limit:
                    message += (
                        f" (the limit for one is {ELEMENT_SLACK * reference.limit:.2g}; the finite "
                        f"ones have an error of {error:.2g}, and the tolerance is "
                        f"{reference.limit:.2g})"
                    )
                raise CandidateError("wrong", message + reference.note, _finite(error))
            errors.append(_within(error, reference.limit, reference.note))
        return max(errors)

    def misses(self, outputs: Mapping[str, Data]) -> dict[str, Misses]:
        """None where the definition compares for itself."""
        found = {}
        for name in self.problem.outputs if self._references else ():
            before = self.problem.values.get(name)
            for field, got in fields_of(outputs[name], name).items():
                if (reference := self._references.get(field)) is None:
                    continue
                shape = (*got.shape, 2) if got.dtype.kind == "c" else got.shape
                numbers = (each.reshape(shape) for each in reference.misses(np.ravel(got)))
                old = poisoned(got) if before is None else got == fields_of(before, name)[field]
                untouched = np.broadcast_to(
                    old.reshape(*got.shape, *[1] * (len(shape) - got.ndim)), shape
                )
                own, expected, errors = numbers
                found[field] = Misses(
                    own, expected, errors, untouched, ELEMENT_SLACK * reference.limit
                )
        return found

    def needs_evidence(self, reply: Header, outputs: Mapping[str, Data]) -> bool:
        inexact, problem = self.inexact, self.problem
        if self._evidence is not None or not inexact:
            return False
        findings = self._findings(reply, outputs)
        return any(each.may_cancel(*findings[name], problem) for name, each in inexact.items())

    def errors(self, outputs: Mapping[str, Data]) -> dict[str, Data]:
        """Of each inexact output's elements, with their signs."""
        fields = {f: got for n in outputs for f, got in fields_of(outputs[n], n).items()}
        return {name: each.errors(np.ravel(fields[name])) for name, each in self.inexact.items()}

    def _findings(
        self, reply: Header, outputs: Mapping[str, Data]
    ) -> dict[str, tuple[float, float]]:
        """The error of each output or field, and its count of bad elements."""
        reports, findings = dict(reply["outputs"]), {}
        for name in self.structures:
            for field, got in fields_of(outputs[name], name).items():
                reports[field] = self._references[field].compare(np.ravel(got))
        for name, found in reports.items():
            mean = found["squares"] / self._references[name].count
            findings[name] = math.sqrt(mean) if mean >= 0 else math.inf, found["bad"]
        return findings

    def _entry(self, name: str) -> Header:
        problem, array = self.problem, self.problem.arrays[name]
        dtype, content, reference = np.dtype(array.dtype), problem.values.get(name), None
        if problem.expected is not None and problem.compare is None and name in problem.expected:
            befores = {} if content is None else fields_of(content, name)
            got, measured = fields_of(np.empty(0, dtype), name), self._evidence
            for field, want in expected_fields(problem.expected[name], array, name).items():
                before = np.ravel(befores[field]) if befores else None
                evidence = None if measured is None else measured.get(field, Evidence())
                self._references[field] = (
                    _Floats(np.ravel(want), before, got[field].dtype, problem, evidence)
                    if is_floating(got[field].dtype)
                    else _Integers(field, np.ravel(want), before, got[field].dtype)
                )
            reference = None if dtype.names else self._references[name]
        if content is None and isinstance(reference, _Floats) and reference.nans.any():
            # The poison is a NaN too, so an unwritten element would pass where NaN is expected.
            content = np.full(array.bytes, _FLOAT_POISON, np.uint8).view(reference.part)
            content[reference.nans] = 0
        if content is not None:
            self.blobs.append(_as_blob(content))
        if reference is not None:
            self.blobs.append(_as_blob(reference.stored))
        return {
            "name": name,
            "bytes": array.bytes,
            "lead": int(problem.values.get(f"{name}_offset", 0)) * dtype.itemsize,
            "output": array.role != "input",
            "poison": _poison_of(dtype) if content is None else None,
            "comparison": reference.comparison if reference else None,
            "image": array.image_layout(name) if array.image else None,
        }


def poisoned(values: Data, byte: int | None = None) -> NDArray[np.bool_]:
    """Which elements of an output that was read back were never written."""
    poison = _poison_of(values.dtype) if byte is None else byte
    unwritten = (values.reshape(-1, 1).view(np.uint8) == poison).all(axis=1)
    return np.reshape(unwritten, values.shape)


def _poison_of(dtype: np.dtype[Any]) -> int:
    return _FLOAT_POISON if is_floating(dtype) else _INTEGER_POISON


def _within(error: float, limit: float, note: str = "") -> float:
    if not error <= limit:
        message = f"its error, {error:.2g}, is over the limit of {limit:.2g}{note}"
        raise CandidateError("wrong", message, _finite(error))
    return error


def _as_blob(values: Data) -> Blob:
    return values.reshape(-1).view(np.uint8).data


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
