"""A launch's arguments and expected values, which may depend on shape and configuration."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner.definition.arguments import AsImage, array_of, by_value, components
from tuner.definition.kernel import Array, Values, as_error
from tuner.definition.parameters import Config
from tuner.definition.plan import Argument, Buffer, Scratch
from tuner.definition.shape import Shape
from tuner.errors import InputError

Function = Callable[..., Any]
Expected = Mapping[int, Any] | Callable[..., Mapping[int, Any]]


class Settings(dict[str, Any]):
    """A configuration, read as `p["NAME"]` or `p.NAME`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(Config(self), name)


@dataclass(frozen=True)
class _Layout:
    """One shape's arguments without their data."""

    args: list[Any]
    arrays: dict[str, Array]


class Call:
    """The arguments of every shape. Only the latest shape's data is kept."""

    def __init__(
        self,
        args: Sequence[Any] | Function,
        expected: Expected | None,
        compare: Function | None,
        first: Shape,
        usual: Settings,
    ) -> None:
        self._args = lenient(args) if callable(args) else lambda shape: args
        self._expected = lenient(expected) if callable(expected) else lambda *_: expected
        self._compare, self._is_self_checked = compare, expected is None
        self._layouts: dict[str, _Layout] = {}
        self._wanted: Mapping[int, Any] | None = None
        self._latest: tuple[str, list[Any]] | None = None
        given = self._given(first)
        types = {}
        for index, arg in enumerate(given):
            value = lenient(arg)(usual, first) if callable(arg) else arg
            if (array := array_of(value)) is None:
                by_value(index, value)
            else:
                types[index] = array.dtype
        named = None if expected is None else self._answers(first)
        for index in (named or {}).keys() - types.keys():
            raise InputError(
                f"expected names args[{index!r}], which is no array; use an array's index in args"
            )
        self.outputs = {i: dtype for i, dtype in types.items() if named is None or i in named}
        if compare is None and (sized := [i for i in self.outputs if callable(given[i])]):
            raise InputError(
                f"the size of args[{sized[0]}] depends on the configuration, so it cannot be "
                "compared element by element; pass compare="
            )

    def arrays(self, shape: Shape) -> dict[str, Array]:
        return self._layout(shape).arrays

    def data(self, shape: Shape) -> Values:
        found = {f"arg{index}": array_of(arg) for index, arg in enumerate(self._given(shape))}
        return {name: array for name, array in found.items() if array is not None}

    def slots(self, values: Settings, shape: Shape) -> list[Argument]:
        slots = list(self._layout(shape).args)
        for index, slot in enumerate(slots):
            if callable(slot):
                slots[index] = _configured(index, slot(values, shape))
        return slots

    def reference(self, shape: Shape, inputs: Values) -> Values:
        return {f"arg{index}": components(value) for index, value in self._answers(shape).items()}

    def compare(self, shape: Shape, outputs: Values, expected: Values) -> float:
        assert self._compare is not None
        errors = []
        for index, dtype in self.outputs.items():
            got, want = outputs[f"arg{index}"].view(dtype), expected[f"arg{index}"]
            if self._is_self_checked:
                want = want.view(dtype)  # scratch buffers are read as bytes
            errors.append(as_error(self._compare(got, want)))
        if not errors:
            raise InputError("expected names no array, so nothing would be compared; name one")
        return float(np.max(errors))

    def _given(self, shape: Shape) -> list[Any]:
        if self._latest is None or self._latest[0] != str(shape):
            self._latest, self._wanted = (str(shape), list(self._args(shape))), None
        return self._latest[1]

    def _layout(self, shape: Shape) -> _Layout:
        if str(shape) not in self._layouts:
            layout = _Layout([], {})
            for index, arg in enumerate(self._given(shape)):
                if (array := array_of(arg)) is None:
                    layout.args.append(lenient(arg) if callable(arg) else by_value(index, arg))
                    continue
                layout.args.append(Buffer(f"arg{index}"))
                layout.arrays[f"arg{index}"] = Array(
                    array.shape,
                    array.dtype,
                    "inout" if index in self.outputs else "input",
                    image=isinstance(arg, AsImage),
                )
            self._layouts[str(shape)] = layout
        return self._layouts[str(shape)]

    def _answers(self, shape: Shape) -> Mapping[int, Any]:
        given = self._given(shape)
        expected = self._expected(shape, given) if self._wanted is None else self._wanted
        if not isinstance(expected, Mapping):
            raise InputError(
                f"expected gives {type(expected).__name__}; give {{index in args: its content}}"
            )
        self._wanted = expected
        return expected


def _configured(index: int, arg: Any) -> Argument:
    array = array_of(arg)
    if array is None:
        return by_value(index, arg)
    if isinstance(arg, AsImage) or array.any():
        raise InputError(
            f"args[{index}] depends on the configuration, so it can only be a buffer that the "
            "kernel fills; return np.zeros(size, dtype), or pass the array itself"
        )
    return Scratch(f"arg{index}", array.nbytes)


def _arity(function: Function) -> int:
    """Arguments with a default are left to it, as in `lambda p, n=n: ...`."""
    found = inspect.signature(function).parameters.values()
    positional = (each for each in found if each.kind <= each.POSITIONAL_OR_KEYWORD)
    return max(1, sum(each.default is each.empty for each in positional)) if found else 0


def lenient(function: Function) -> Function:
    """Passes a function only as many arguments as it asks for."""
    count = _arity(function)
    return lambda *values: function(*values[:count])
