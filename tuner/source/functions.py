"""Finds a source's functions, and what each of them reaches, through all branches of every #if."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from tuner.source.macros import NAME, STRING_OR_COMMENT, all_macros, code_of, typedefs

ATTRIBUTE = re.compile(r"__attribute__\s*\(\((?:[^(){};]|\([^(){};]*\))*\)\)")
DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|.)*", re.MULTILINE)
_CHARACTER_OR_JOIN = re.compile(r"'(?:\\.|[^'\\\n])'|\\\n")
_HEAD = re.compile(r"(\w+)\s*\(((?:[^(){};]|\([^(){};]*\))*)\)\s*$")
_LOOP_PRAGMA = re.compile(r"\s*#\s*pragma\s+(?!\s|OPENCL)")
_KERNEL = re.compile(r"\s*(?:__)?kernel\s+void\s+")


class Function(NamedTuple):
    name: str
    parameters: str
    start: int
    opening: int
    """The position of its first brace."""
    end: int


class Outline:
    """The positions in `bare` are those of the source."""

    def __init__(self, source: str, options: tuple[str, ...]) -> None:
        self.source, self.code = source, code_of(source)
        self.uncommented = STRING_OR_COMMENT.sub(_blanked, source)
        self.bare = self.uncommented
        for pattern in (DIRECTIVE, ATTRIBUTE, _CHARACTER_OR_JOIN):
            self.bare = pattern.sub(_blanked, self.bare)
        self.macros = all_macros(self.code, options)
        self.functions = self._functions()
        """None where macros or the branches of an #if hide where one is."""
        self._everything = f"{self.code} {options}"

    def text(self, function: Function) -> str:
        return self.bare[function.start : function.end]

    def named(self, names: Collection[str]) -> list[Function]:
        return [each for each in self.functions or () if each.name in names]

    def reached_from(self, entry: str) -> set[str]:
        """Every word that a kernel's code may hold once macros, types and calls are followed."""
        words = self.reached({entry})
        if self.is_pasted(words) or not self.named([entry]):
            return set(NAME.findall(self._everything))
        return words

    def reached(self, names: set[str]) -> set[str]:
        return reached(names, self._texts)

    def is_pasted(self, words: Collection[str]) -> bool:
        return any("##" in text for name, text in self.macros if name in words)

    def without_other_kernels(self, entries: Iterable[str]) -> str:
        """Compilers spend their time on each kernel. Directives and line numbers stay."""
        needed, source = set().union(*map(self.reached_from, entries)), self.source
        for each in reversed(self.functions or ()):
            head = _KERNEL.match(self.bare, each.start)
            if each.name in needed or not (head and self.bare.startswith(each.name, head.end())):
                continue
            kept, at = "", each.start
            for line in DIRECTIVE.finditer(self.uncommented, each.start, each.end):
                if _LOOP_PRAGMA.match(line[0]):
                    continue
                kept += _line_ends(source[at : line.start()]) + source[line.start() : line.end()]
                at = line.end()
            kept += _line_ends(source[at : each.end])
            source = source[: each.start] + kept + source[each.end :]
        return source

    @cached_property
    def _texts(self) -> list[tuple[str, str]]:
        own = ((each.name, self.text(each)) for each in self.functions or ())
        return [*self.macros, *typedefs(self.code), *own]

    def _functions(self) -> list[Function] | None:
        code, found, outside, depth, start, opening = self.bare, [], "", 0, 0, 0
        for mark in re.finditer(r"[{};]", code):
            depth += {"{": 1, "}": -1}.get(mark[0], 0)
            if depth < 0:
                return None
            if mark[0] == "{" and depth == 1:
                opening = mark.start()
            if mark[0] == "}" and depth == 0:
                if head := _HEAD.search(code[start:opening].strip()):
                    found.append(Function(head[1], head[2], start, opening, mark.end()))
                elif not re.search(r"=|\b(struct|union|enum)\b[^()]*$", code[start:opening]):
                    return None
            if depth == 0:
                outside += code[start : opening if mark[0] == "}" else mark.end()] + " "
                start = mark.end()
        used = reached(set(NAME.findall(outside + code[start:])), self.macros)
        names = {each.name for each in found}
        is_hidden = any(n in names or (n in used and "{" in text) for n, text in self.macros)
        return None if depth or is_hidden else found


@lru_cache(maxsize=64)
def outline_of(source: str, options: tuple[str, ...]) -> Outline:
    return Outline(source, options)


def reached(names: set[str], texts: Sequence[tuple[str, str]]) -> set[str]:
    """With the words in the texts of these names, and so on."""
    new = names
    while new:
        new = {word for name, text in texts if name in new for word in NAME.findall(text)} - names
        names = names | new
    return names


def closing(text: str, opening: int) -> int:
    """The position of the bracket that closes the one at `opening`; the text's length if none."""
    depth = 0
    for at in range(opening, len(text)):
        depth += (text[at] in "([{") - (text[at] in ")]}")
        if not depth:
            return at
    return len(text)


def split_outside_brackets(text: str, separator: str) -> list[str]:
    parts, start, at = [], 0, 0
    while at < len(text):
        if text[at] in "([{":
            at = closing(text, at)
        elif text[at] == separator:
            parts.append(text[start:at])
            start = at + 1
        at += 1
    return [*parts, text[start:]]


def declared_name(declarator: str) -> str:
    """As in `const float x[4] = ...` or `float (*rows)[4]`."""
    return "".join(NAME.findall(re.split(r"[=\[]", declarator)[0])[-1:])


def _blanked(match: re.Match[str]) -> str:
    return "".ljust(len(match[0]))


def _line_ends(text: str) -> str:
    return re.sub(r"[^\n]+", "", text)
