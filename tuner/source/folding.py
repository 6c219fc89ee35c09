"""Which of a kernel's integers can be compiled in without giving the compiler a new choice.

A compiler works out arithmetic on constants itself. It may round otherwise than the device, and it
drops a branch that divides by zero or converts a float that is out of range. No data is sure to
reach such a branch, so an integer that can get there stays an argument.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from tuner.source.freedom import FLOAT_LITERAL, FLOAT_WORD
from tuner.source.functions import (
    Outline,
    closing,
    declared_name,
    outline_of,
    reached,
    split_outside_brackets,
)
from tuner.source.macros import NAME, collapsed, typedefs

_VARIES = re.compile(r"get_\w+_id|read_image\w+|vload\w*|atom(ic)?_\w+")
_ASSIGNMENT = re.compile(r"(\w+)\s*(?:[-+*/%&|^]|<<|>>)?(?<![<>=!])=(?!=)(.*)", re.DOTALL)
_DIVISOR = re.compile(r"[/%]=?[-+\s]*(?:\(\s*u?(?:char|short|int|long|size_t)\s*\)\s*)?(\w*\s*)")
_NO_ARITHMETIC = re.compile(r"\bsizeof\s*\([\w\s]+\)")
_GROUP = re.compile(r"\(([^()]*)\)")


def foldable(
    source: str, entry: str, options: tuple[str, ...], values: Mapping[str, int]
) -> set[str]:
    """Those of the integer parameters, given with their values, that are safe to fold."""
    flow = _flow(source, entry, options)
    return {name for name, value in values.items() if not flow.is_risky(name, value)}


@lru_cache(maxsize=64)
def _flow(source: str, entry: str, options: tuple[str, ...]) -> "_Flow":
    return _Flow(outline_of(source, options), entry)


class _Flow:
    """It goes by names alone, so two variables of one name count as one."""

    def __init__(self, outline: Outline, entry: str) -> None:
        words = outline.reached_from(entry)
        self._statements = list(_statements(outline, words))
        parts = (part for each in self._statements for part in split_outside_brackets(each, ","))
        self._assigned = [found.groups() for found in map(_ASSIGNMENT.search, parts) if found]
        self._floats = _float_names(outline)
        loaded = {name for name, value in self._assigned if re.search(r"\[|^\s*\*", value)}
        self._varying = self._derived(loaded | set(filter(_VARIES.fullmatch, words)), set())

    def is_risky(self, name: str, value: int) -> bool:
        constants = self._derived({name}, self._varying)
        for statement in self._statements:
            if constants.isdisjoint(NAME.findall(statement)):
                continue
            for found in _DIVISOR.finditer(statement):
                is_group = statement.startswith("(", found.end())
                end = closing(statement, found.end()) if is_group else found.end()
                divisor = statement[found.start(1) : end].strip()
                used = set(NAME.findall(divisor))
                is_constant = used & constants and used.isdisjoint(self._varying)
                if is_constant and not (divisor == name and value not in (0, -1)):
                    return True
            rest = self._without_indices(statement)
            if self._has_float(rest) and not constants.isdisjoint(NAME.findall(rest)):
                return True
        return False

    def _derived(self, names: set[str], barred: set[str]) -> set[str]:
        uses = ((used, name) for name, value in self._assigned for used in NAME.findall(value))
        return reached(names, [(used, name) for used, name in uses if name not in barred])

    def _has_float(self, text: str) -> bool:
        words = NAME.findall(text)
        is_named = any(word in self._floats or FLOAT_WORD.fullmatch(word) for word in words)
        return is_named or bool(FLOAT_LITERAL.search(text))

    def _without_indices(self, text: str) -> str:
        """Drops subscripts, and whole-number terms that vary whatever is folded."""

        def opened(group: re.Match[str]) -> str:
            varies = "@" in group[1] or not self._varying.isdisjoint(NAME.findall(group[1]))
            return " @ " if varies and not self._has_float(group[1]) else f" {group[1]} "

        text = collapsed(text, "[]")
        while text != (shorter := _GROUP.sub(opened, text)):
            text = shorter
        return text


def _statements(outline: Outline, words: set[str]) -> Iterator[str]:
    """A call becomes assignments to the parameters, and a result one to the function's name."""
    bodies = [
        (each.name, each.parameters, outline.bare[each.opening : each.end])
        for each in outline.named(words)
    ]
    if outline.functions is None:
        bodies.append(("", "", outline.bare))
    for name, text in (each for each in outline.macros if each[0] in words):
        end = closing(text, 0) + 1 if text.startswith("(") else 0
        bodies.append((name, text[:end][1:-1], f"return {text[end:]}"))
    parameters = {name: own.split(",") for name, own, _ in bodies if own}
    for name, _, body in bodies:
        text = re.sub(r"\breturn\b", f"{name} =", _NO_ARITHMETIC.sub(" 1 ", body))
        for call in reversed(list(re.finditer(r"\b(\w+)\s*\(", text))):
            end = closing(text, call.end() - 1)
            inside = text[call.end() : end]
            if call[1] in parameters:
                given = split_outside_brackets(inside, ",")
                pairs = zip(map(declared_name, parameters[call[1]]), given, strict=False)
                yield from (f"{parameter} = {value}" for parameter, value in pairs)
                text = text[: call.end()] + text[end:]
            elif call[1] in ("if", "for", "while", "switch"):
                text = f"{text[: call.start()]};{inside};{text[end + 1 :]}"
        yield from re.split(r"[;{}]|&&|\|\|", text)


def _float_names(outline: Outline) -> set[str]:
    """The types, variables, members and functions that hold or give floating-point numbers."""
    aliases = [*typedefs(outline.code), *outline.macros]
    uses = [(used, name) for name, text in aliases for used in NAME.findall(text)]
    types = reached({used for used, _ in uses if FLOAT_WORD.fullmatch(used)}, uses)
    names = types | {name for name, text in aliases if FLOAT_LITERAL.search(text)}
    for word in NAME.finditer(outline.code):
        if word[0] in types or FLOAT_WORD.fullmatch(word[0]):
            rest = outline.code[word.end() : word.end() + 2000].partition(";")[0]
            if rest.lstrip()[:1] in ("(", ")"):
                continue
            first, *others = split_outside_brackets(rest, ",")
            names.add(declared_name(re.split(r"[()]", first)[0]))
            names.update(re.findall(r"^[\s*]*(\w+)\s*(?:[=\[].*)?$", "\n".join(others), re.M))
    return names
