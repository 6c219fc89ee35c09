"""A launch's arguments and expected values, as a pyopencl program holds them."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition.kernel import Array, Values, as_error
from tuner.definition.parameters import Config
from tuner.definition.plan import Argument, Buffer, Constant, Local, Scratch
from tuner.definition.shape import Shape, is_floating
from tuner.definition.structures import as_three_vectors, components, is_whole_vector
from tuner.errors import InputError

NULL = Constant("uint64", [0])
"""OpenCL takes a handle of zero as a null pointer."""

Function = Callable[..., Any]
Expected = Mapping[int, Any] | Callable[..., Mapping[int, Any]]


@dataclass(frozen=True)
class AsImage:
    """Passes an array of (height, width) or (height, width, 4) as an `image2d_t`.

    With a `pyopencl.ImageFormat`, its last axis holds one pixel, and it can have a depth.
    """

    array: NDArray[Any]
    format: Any = None

    @property
    def codes(self) -> tuple[int, int] | None:
        given = self.format
        return None if given is None else (given.channel_order, given.channel_data_type)


@dataclass(frozen=True)
class ColumnMajor:
    """Passes an array in Fortran order. Its entry in `expected` keeps the array's own shape."""

    array: NDArray[Any]


@dataclass(frozen=True)
class SameAs:
    """Passes the buffer of the argument at `index` again, as an in-place call does."""

    index: int


def array_of(arg: object) -> NDArray[Any] | None:
    """The content of an argument that is a buffer or an image, in the order that it is sent."""
    array = arg.array if isinstance(arg, AsImage | ColumnMajor) else arg
    if not isinstance(array, np.ndarray) or (array.dtype.names and not array.ndim):
        return None
    is_numeric = array.dtype.kind in "iub" or is_floating(array.dtype)
    if array.dtype.hasobject or not (array.dtype.names or is_numeric):
        return None
    return array.T if isinstance(arg, ColumnMajor) else array


def by_value(index: int, arg: Any) -> Constant | Local:
    if arg is None:
        return NULL
    if isinstance(arg, Constant):
        return arg
    if isinstance(arg, Local):
        return Local(int(arg.bytes))
    if type(arg).__name__ == "LocalMemory":  # pyopencl's
        return Local(int(arg.size))
    if isinstance(arg, np.number):
        parts = np.array([arg]).view(arg.real.dtype)
    elif isinstance(arg, np.void | np.ndarray) and arg.dtype.names and not arg.ndim:
        parts = components(np.asarray(arg))
    else:
        raise InputError(
            f"args[{index}] is {type(arg).__name__}, whose size in OpenCL is unknown; pass a NumPy "
            "array of numbers, a NumPy scalar such as np.int32(n), cltypes.make_int4(...), "
            "LocalMemory(bytes), AsImage(array) or None"
        )
    return Constant(parts.dtype.name, parts.tolist())


def owner_of(index: int, args: Sequence[Any]) -> int:
    """The index of the argument whose array this one passes."""
    if not isinstance(arg := args[index], SameAs):
        return index
    if arg.index not in range(len(args)) or array_of(args[arg.index]) is None:
        raise InputError(f"args[{index}] is {arg}, which is no array; give an array's index")
    return arg.index


def warn_of_surprises(args: Sequence[Any]) -> None:
    """Warns where pyopencl would give the kernel other memory than the tuner does."""
    arrays = {
        index: array for index, arg in enumerate(args) if (array := array_of(arg)) is not None
    }
    for index, array in arrays.items():
        if args[index] is array and array.flags.f_contiguous and not array.flags.c_contiguous:
            warnings.warn(
                f"args[{index}] is in Fortran order, but reaches the kernel in C order; pass "
                "tuner.definition.ColumnMajor(array) to keep its order, or "
                "np.ascontiguousarray(array) for C order",
                stacklevel=1,
            )
        twins = (i for i in arrays if i < index and _overlap(arrays[i], array))
        if (twin := next(twins, None)) is not None:
            warnings.warn(
                f"args[{index}] shares memory with args[{twin}], but gets a buffer of its own; "
                f"pass tuner.definition.SameAs({twin}) for one buffer, or a copy for two",
                stacklevel=1,
            )


def _overlap(one: NDArray[Any], other: NDArray[Any]) -> bool:
    """Interleaved views have overlapping bounds too, but pyopencl would not take them."""
    are_contiguous = one.flags.forc and other.flags.forc
    return (one is other or are_contiguous) and np.may_share_memory(one, other)


class ConfigDict(dict[str, Any]):
    """A configuration, read as `p["NAME"]` or `p.NAME`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(Config(self), name)


@dataclass(frozen=True)
class _Layout:
    """One shape's arguments without their data."""

    args: list[Any]
    arrays: dict[str, Array]
    transposed: set[int]


class Call:
    """The arguments of every shape. Only the latest shape's data is kept.

    Each of `launches` has the indices of a launch's arguments, or None if it takes all, and for
    each of its parameters whether that is declared as a 3-vector.
    """

    def __init__(
        self,
        args: Sequence[Any] | Function,
        expected: Expected | None,
        compare: Function | None,
        first: Shape,
        usual: ConfigDict,
        launches: Sequence[tuple[Sequence[int] | None, Sequence[bool]]],
    ) -> None:
        self._args = lenient(args) if callable(args) else lambda shape: args
        self._expected = lenient(expected) if callable(expected) else lambda *_: expected
        self._compare, self._is_self_checked = compare, expected is None
        self._layouts: dict[str, _Layout] = {}
        self._wanted: Mapping[int, Any] | None = None
        self._latest: tuple[str, list[Any]] | None = None

        given = self._given(first)
        self._owners = [owner_of(index, given) for index in range(len(given))]
        self._three_vectors: set[int] = set()
        for indices, marks in launches:
            if len(owners := self._owners_of(indices)) == len(marks):
                self._three_vectors.update(compress(owners, marks))
        types = {}
        for index, arg in enumerate(given):
            value = lenient(arg)(usual, first) if callable(arg) else arg
            if (array := array_of(value)) is not None:
                types[index] = components(array[:0] if array.ndim else array).dtype
            elif self._owners[index] == index:
                by_value(index, value)
        named = None if expected is None else self._answers(first)
        if strays := [index for index in named or () if index not in types]:
            raise InputError(
                f"expected names args[{strays[0]!r}], which is no array; use an array's index"
            )
        self.outputs = {i: dtype for i, dtype in types.items() if named is None or i in named}
        if compare is None and (sized := [i for i in self.outputs if callable(given[i])]):
            raise InputError(
                f"the size of args[{sized[0]}] depends on the configuration, so it cannot be "
                "compared element by element; pass compare="
            )

    def keep_outputs(self, indices: Sequence[int] | None) -> None:
        """Keeps the outputs that a reference launch takes. The others hold intermediate results."""
        taken = self._owners_of(indices)
        self.outputs = {at: dtype for at, dtype in self.outputs.items() if at in taken}

    def _owners_of(self, indices: Sequence[int] | None) -> list[int]:
        if indices is None:
            return self._owners
        return [self._owners[at] for at in indices if at in range(len(self._owners))]

    def taken(self, shape: Shape, indices: Sequence[int] | None) -> list[tuple[int, Any]]:
        """The arguments of a launch, each after its index."""
        given = self._given(shape)
        return [(at, given[at]) for at in self._owners_of(indices)]

    def arrays(self, shape: Shape) -> dict[str, Array]:
        return self._layout(shape).arrays

    def data(self, shape: Shape) -> Values:
        return {f"arg{index}": array for index, array in self._contents(shape).items()}

    def arguments(self, shape: Shape) -> list[Any]:
        """Those that depend on the configuration are still functions."""
        return list(self._layout(shape).args)

    def reference(self, shape: Shape, inputs: Values) -> Values:
        given, arrays, wanted = self._given(shape), self.arrays(shape), {}
        for index, value in self._answers(shape).items():
            array = arrays.get(f"arg{index}")
            if self._compare is None and isinstance(given[index], ColumnMajor):
                value = np.transpose(value)
            if array is not None and np.dtype(array.dtype).names:
                wanted[f"arg{index}"] = value
            elif array is not None or callable(given[index]):
                wanted[f"arg{index}"] = components(value)
        return wanted

    def compare(self, shape: Shape, outputs: Values, expected: Values) -> float:
        assert self._compare is not None
        errors = []
        for index, dtype in self.outputs.items():
            if f"arg{index}" not in outputs:  # it is empty at this shape
                continue
            got, want = outputs[f"arg{index}"].view(dtype), expected[f"arg{index}"]
            if self._is_self_checked:
                want = want.view(dtype)  # scratch buffers are read as bytes
            if index in self._layout(shape).transposed:
                got, want = got.T, want.T if self._is_self_checked else want
            errors.append(as_error(self._compare(got, want)))
        if not errors:
            raise InputError("expected names no array, so nothing would be compared; name one")
        return float(np.max(errors))

    def _given(self, shape: Shape) -> list[Any]:
        if self._latest is None or self._latest[0] != str(shape):
            self._latest, self._wanted = (str(shape), list(self._args(shape))), None
            warn_of_surprises(self._latest[1])
        return self._latest[1]

    def _contents(self, shape: Shape) -> dict[int, NDArray[Any]]:
        """The data of each array that is not empty. Outputs keep their fields, for the check."""
        given, contents = self._given(shape), {}
        for index, arg in enumerate(given):
            if (array := array_of(arg)) is None or not array.size:
                continue
            if self._compare is None and index in self.outputs and not isinstance(arg, AsImage):
                array = as_three_vectors(array) if index in self._three_vectors else array
                contents[index] = components(array) if is_whole_vector(array.dtype) else array
            else:
                contents[index] = components(array)
        return contents

    def _layout(self, shape: Shape) -> _Layout:
        if str(shape) not in self._layouts:
            layout = _Layout([], {}, set())
            given, contents = self._given(shape), self._contents(shape)
            for index, arg in enumerate(given):
                if (owner := owner_of(index, given)) in contents:
                    layout.args.append(Buffer(f"arg{owner}"))
                elif array_of(given[owner]) is not None:
                    layout.args.append(NULL)  # as pyopencl passes an empty array
                else:
                    layout.args.append(lenient(arg) if callable(arg) else by_value(index, arg))
                if isinstance(arg, ColumnMajor):
                    layout.transposed.add(index)
            for index, array in contents.items():
                layout.arrays[f"arg{index}"] = Array(
                    array.shape,
                    array.dtype,
                    "inout" if index in self.outputs else "input",
                    image=isinstance(given[index], AsImage),
                    image_format=given[index].codes if isinstance(given[index], AsImage) else None,
                )
            self._layouts[str(shape)] = layout
        return self._layouts[str(shape)]

    def _answers(self, shape: Shape) -> Mapping[int, Any]:
        given = self._given(shape)
        if self._wanted is None:
            expected = self._expected(shape, given)
            if not isinstance(expected, Mapping):
                raise InputError(
                    f"expected gives {type(expected).__name__}; give {{index in args: its content}}"
                )
            self._wanted = {
                owner_of(index, given) if index in range(len(given)) else index: value
                for index, value in expected.items()
            }
        return self._wanted


def configured(index: int, arg: Any) -> Argument:
    array = array_of(arg)
    if array is None:
        return by_value(index, arg)
    if isinstance(arg, AsImage) or components(array).any():
        raise InputError(
            f"args[{index}] depends on the configuration, so it can only be a buffer that the "
            "kernel fills; return np.zeros(size, dtype), or pass the array itself"
        )
    return Scratch(f"arg{index}", array.nbytes) if array.size else NULL


def arity(function: Function) -> int:
    """Arguments with a default are left to it, as in `lambda p, n=n: ...`."""
    found = inspect.signature(function).parameters.values()
    positional = (each for each in found if each.kind <= each.POSITIONAL_OR_KEYWORD)
    return max(1, sum(each.default is each.empty for each in positional)) if found else 0


def lenient(function: Function) -> Function:
    """Passes a function only as many arguments as it asks for."""
    count = arity(function)
    return lambda *values: function(*values[:count])
