"""Sizes that reach a kernel at launch, as integer expressions of a shape's fields.

A definition's functions are called with a `Size` in place of each such field. Arithmetic on it
builds an expression. A branch on it follows one example shape, and leaves a condition that any
other shape must meet to use the same plan.

An expression is postfix text, such as `m 31 + 32 /`. cpp/include/tuned/sizing.hpp reads the same.
"""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NoReturn

from tuner.errors import InputError

_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "<": operator.lt,
    "=": operator.eq,
}
_LARGEST = 2**62


class FixedSizeError(InputError):
    """A configuration has no plan with run-time sizes."""


def evaluate(expression: str, values: Mapping[str, Any]) -> int:
    stack: list[int] = []
    try:
        for token in _tokens(expression):
            if isinstance(token, int):
                stack.append(token)
            elif isinstance(token, str):
                stack.append(operator.index(values[token]))
            else:
                right = stack.pop()
                stack[-1] = value = token(stack[-1], right)
                if not -_LARGEST < value < _LARGEST:
                    raise OverflowError
        [result] = stack
    except (ArithmeticError, LookupError, TypeError, ValueError):
        raise InputError(f"the plan's size `{expression[:60]}` has no value here") from None
    return int(result)


def operations(expression: str) -> Iterator[tuple[str, str, str]]:
    """Each operator between the expressions of its operands, the inner ones first."""
    stack: list[str] = []
    for word in expression.split(" "):
        if word in _OPERATORS:
            right, left = stack.pop(), stack.pop()
            yield left, word, right
            word = f"{left} {right} {word}"
        stack.append(word)


@lru_cache(maxsize=4096)
def _tokens(expression: str) -> list[int | str | Callable[[int, int], int]]:
    return [
        int(word) if word.lstrip("-").isdecimal() else _OPERATORS.get(word, word)
        for word in expression.split(" ")
    ]


@dataclass
class Trace:
    """What the making of one plan has assumed about the sizes."""

    speculates: bool
    """Whether `surely` may add conditions. It is False for a range."""
    conditions: dict[str, None] = field(default_factory=dict)


def _method(symbol: str) -> Callable[[Any, Any], Any]:
    return lambda size, other: _combine(size, symbol, other)


def _reflected(symbol: str) -> Callable[[Any, Any], Any]:
    return lambda size, other: _combine(other, symbol, size)


class Size:
    """`example` is its value for the example shape, and `factor` divides it for every shape."""

    def __init__(self, text: str, example: int, trace: Trace, factor: int = 1) -> None:
        self.text, self.example, self.trace, self.factor = text, example, trace, factor

    __add__ = __radd__ = _method("+")
    __mul__ = __rmul__ = _method("*")
    __sub__ = _method("-")
    __floordiv__ = _method("/")
    __mod__ = _method("%")
    __lt__ = _method("<")
    __eq__ = _method("=")
    __rsub__ = _reflected("-")
    __rfloordiv__ = _reflected("/")
    __rmod__ = _reflected("%")
    __gt__ = _reflected("<")

    def __neg__(self) -> Any:
        return 0 - self

    def __le__(self, other: Any) -> Any:
        return self < other + 1

    def __ge__(self, other: Any) -> Any:
        return self > other - 1

    def __ne__(self, other: Any) -> Any:
        return (self == other) == 0

    def __hash__(self) -> int:
        return id(self)  # so that no cache takes one trace's result for another's

    def __bool__(self) -> bool:
        self.trace.conditions[self.text if self.example else f"{self.text} 0 ="] = None
        return bool(self.example)

    def _refuse(self, *_: object) -> NoReturn:
        raise FixedSizeError("it needs a size when it is compiled")

    def __truediv__(self, other: Any) -> "_Quotient":
        return _Quotient(self, other)

    __index__ = __str__ = __rtruediv__ = __pow__ = _refuse


class _Quotient(Size):
    """Only `math.ceil` and `math.floor` can take it back to whole numbers."""

    def __init__(self, dividend: Size, divisor: Any) -> None:
        self._dividend, self._divisor = dividend, divisor

    def __ceil__(self) -> Any:
        return (self._dividend + self._divisor - 1) // self._divisor

    def __floor__(self) -> Any:
        return self._dividend // self._divisor

    def __getattr__(self, name: str) -> NoReturn:
        self._refuse()


def surely(condition: Any) -> bool:
    """For a choice whose other branch is right for any size, such as narrower loads.

    It is `bool(condition)`, except that a run-time size is never held to the condition's opposite.
    """
    if isinstance(condition, Size):
        return bool(condition.trace.speculates and condition.example and condition)
    return bool(condition)


def _combine(left: Any, symbol: str, right: Any) -> Any:
    trace = (left if isinstance(left, Size) else right).trace
    a, b = (each if isinstance(each, Size) else _constant(each, trace) for each in (left, right))
    if (symbol, b.text) in (("+", "0"), ("-", "0"), ("*", "1"), ("/", "1")):
        return left
    if symbol == "*" and b.text == "0":
        return 0
    if symbol == "%" and b is not right and a.factor % b.example == 0:
        return 0
    if symbol == "=" and a.text == b.text:
        return True
    factors = {"*": a.factor * b.factor} | dict.fromkeys("+-", math.gcd(a.factor, b.factor))
    example = int(_OPERATORS[symbol](a.example, b.example))
    return Size(f"{a.text} {b.text} {symbol}", example, trace, factors.get(symbol, 1))


def _constant(number: Any, trace: Trace) -> Size:
    try:
        whole = int(operator.index(number))
    except TypeError:
        raise FixedSizeError("it uses a run-time size with what is no whole number") from None
    return Size(str(whole), whole, trace, abs(whole))
