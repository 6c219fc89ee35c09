"""Writes a kernel's body again for several work-items at once, with their loops interleaved.

Each item gets its own copy of every variable. A branch or a loop is shared for as long as all the
items take it, and otherwise each goes on alone, so every item does just what it did before.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from tuner.source.functions import (
    DIRECTIVE,
    closing,
    declared_name,
    outline_of,
    split_outside_brackets,
)
from tuner.source.macros import NAME

_UNSUPPORTED = re.compile(r"\b(do|goto|switch|typedef|struct|union|enum|static|(__)?constant)\b")
_DECLARATION = re.compile(r"\s*(?!(return|else)\b)\w+[\s*]+(?=[A-Za-z_])")
_EFFECT = re.compile(r"(?<![<>=!])=(?!=)|<<=|>>=|\+\+|--|\b(?!(min|max|get_\w+)\b)\w+\s*\(")
_ASSIGNED = re.compile(
    r"(\w+)(?:\s*\.\s*\w+)*[\s)]*(?:\+\+|--|(?:[-+*/%&|^]|<<|>>)?=(?!=))"
    r"|(?:\+\+|--|(?<![\w)\]&])(?<![\w)\]] )&(?!&)|\)\s*&(?!&))[\s(]*(\w+)"
)
_VARIABLE = re.compile(r"(?<![\w.])(?<!->)[A-Za-z_]\w*\b(?!\s*\()")


class _Statement(NamedTuple):
    kind: str
    """`block`, `if`, `for` or `plain`."""
    texts: tuple[str, ...] = ()
    parts: tuple["_Statement", ...] = ()

    def walk(self) -> Iterator["_Statement"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def has(self, pattern: str) -> bool:
        return any(re.search(pattern, text) for each in self.walk() for text in each.texts)

    @property
    def has_loop(self) -> bool:
        return any(each.kind == "for" for each in self.walk())


class Loops:
    """A kernel with loops, whose statements are all understood."""

    def __init__(self, parameters: list[str], body: _Statement) -> None:
        self._parameters, self._body = parameters, body
        starts = (each.texts[0] for each in body.walk() if each.kind in ("plain", "for"))
        declarations = filter(_DECLARATION.match, starts)
        declarators = (part for each in declarations for part in split_outside_brackets(each, ","))
        declared = Counter(map(declared_name, (*parameters, *declarators)))
        self.variables, assigned = set(declared), Counter(_assigned(body))
        once = {name for name, count in declared.items() if count == 1}
        self._constants = {name for name in map(declared_name, parameters) if not assigned[name]}
        self._constants &= once
        self._set_once = {name for name in once if assigned[name] == 1}

    def function(self, name: str, items: int, unroll: int, restricted: Collection[int]) -> str:
        """It takes the launch's place, and then each item's position and own arguments.

        Each item's pointers are restricted by themselves, since no item touches another's results.
        """
        declared = ["TUNED_PLACE"]
        for item in range(items):
            declared += [f"const uint tuned_x_{item}", f"const uint tuned_y_{item}"]
            for at, each in enumerate(self._parameters):
                is_restricted = at in restricted and "restrict" not in each
                own = re.sub(r"\*(?=\s*(const\s+)?\w+\s*$)", "* restrict ", each, count=1)
                declared.append(self._own(own if is_restricted else each, item))
        hint = f"\n#pragma unroll {unroll}\n" if unroll else ""
        body = self._together(self._body, range(items), hint, set(self._constants))
        return f"__attribute__((always_inline)) void {name}({', '.join(declared)}) {body}\n"

    def _own(self, text: str, item: int) -> str:
        text = _VARIABLE.sub(lambda w: f"{w[0]}_{item}_" if w[0] in self.variables else w[0], text)
        position = f"TUNED_ID(tuned_x_{item}, tuned_y_{item}, "
        return " ".join(re.sub(r"\bget_global_id\s*\(", position, text).split())

    def _together(self, statement: _Statement, items: range, hint: str, same: set[str]) -> str:
        """`same` has the variables that are equal in all items here, and gains those declared."""
        kind, texts, parts = statement

        def alone(each: _Statement) -> str:
            return "".join(self._together(each, range(n, n + 1), "", set()) for n in items)

        def joined(text: str, separator: str, form: str = "({})") -> str:
            return separator.join(form.format(self._own(text, n)) for n in items if text.strip())

        if kind == "plain":
            if _DECLARATION.match(texts[0]):
                same |= self._equal(texts[0], same) & self._set_once
            return joined(texts[0], "", "{};\n")
        if kind == "block":
            inner = set(same)
            return f"{{\n{''.join(self._together(each, items, hint, inner) for each in parts)}}}\n"
        is_single, condition = len(items) == 1, texts[kind == "for"]
        leaves_early = kind == "for" and statement.has(r"\b(break|continue)\b")
        if not is_single and (leaves_early or _EFFECT.search(condition) or not statement.has_loop):
            return alone(statement)
        if kind == "if":
            shared = self._together(parts[0], items, hint, set(same))
            other = self._together(parts[1], items, hint, set()) if is_single else alone(statement)
            return f"if ({joined(condition, ' && ')}) {{\n{shared}}} else {{\n{other}}}\n"
        # Compilers do not see that the items' counters stay equal, so one test serves them all.
        counted = same | (self._equal(texts[0], same) - set(_assigned(parts[0])))
        is_even = is_single or all(self._is_equal(text, counted) for text in texts[1:])
        shared = self._together(parts[0], items, hint, set(counted if is_even else same))
        test = self._own(condition, items[0]) if is_even else joined(condition, " && ")
        loop = f"for (; {test}; {joined(texts[2], ', ')}) {{\n{shared}}}\n"
        rest = "" if is_even else alone(statement._replace(texts=("", *texts[1:])))
        return (
            f"{{ {joined(texts[0], ' ', '{};')}{'' if parts[0].has_loop else hint} {loop}{rest}}}\n"
        )

    def _equal(self, assignments: str, same: set[str]) -> set[str]:
        """The variables that these give one value in all items."""
        pairs = (each.partition("=") for each in split_outside_brackets(assignments, ","))
        plain = ((left, value) for left, _, value in pairs if re.fullmatch(r"[\w\s]+", left))
        return {declared_name(n) for n, value in plain if value and self._is_equal(value, same)}

    def _is_equal(self, text: str, same: set[str]) -> bool:
        reads = re.search(r"\[|->|(^|[^\w\s)])\s*\*(?!=)|\b(?!(min|max)\b)\w+\s*\(", text)
        return not reads and self.variables.intersection(NAME.findall(text)) <= same


@lru_cache(maxsize=64)
def loops_of(source: str, entry: str, options: tuple[str, ...]) -> Loops | None:
    """None if the kernel has no loop, or anything that a copy of its body could get wrong."""
    outline = outline_of(source, options)
    if len(found := outline.named([entry])) != 1:
        return None
    [function] = found
    text, written = outline.bare[function.opening : function.end], source[function.opening :]
    own = outline.uncommented[function.opening : function.end]
    head = outline.uncommented[: function.opening].rpartition(entry)[2]
    if (
        not all(re.match(r"\s*#\s*pragma\s+unroll", each) for each in DIRECTIVE.findall(own))
        or re.search(r"'|__attribute__|\bprintf\b", own)
        or "#" in head
        or _UNSUPPORTED.search(text)
        or re.search(r"^\s*#\s*(undef|define)", written[len(text) :], re.MULTILINE)
    ):
        return None
    try:
        body = _without_returns(_parse(text, 0)[0])
    except ValueError:
        return None
    loops = Loops(split_outside_brackets(function.parameters, ","), body)
    barred = loops.variables | {"get_global_id", "return", "break", "continue", "for", "if"}
    used = outline.reached(set(NAME.findall(text)) - {each.name for each in outline.named(text)})
    for macro in (macro for name, macro in outline.macros if name in used):
        end = closing(macro, 0) + 1 if macro.startswith("(") else 0
        free = set(_VARIABLE.findall(macro[end:])) - set(NAME.findall(macro[:end]))
        if free & barred or re.search(r"[;{}]|get_global_id|\+\+|--|(?<![<>=!])=(?!=)", macro):
            return None
    return loops if body.has_loop and not body.has(r"\breturn\b") else None


def _assigned(statement: _Statement) -> list[str]:
    """A name for each assignment to a variable or a part of it, and for each address taken."""
    texts = (text for each in statement.walk() for text in each.texts)
    return ["".join(found) for text in texts for found in _ASSIGNED.findall(text)]


def _parse(text: str, at: int) -> tuple[_Statement, int]:
    """The statement that starts here, and the position after it."""
    at += len(text[at:]) - len(text[at:].lstrip())
    if text.startswith("{", at):
        parts, end, at = [], closing(text, at), at + 1
        while text[at:end].strip():
            part, at = _parse(text, at)
            parts.append(part)
        return _Statement("block", (), tuple(parts)), end + 1
    if not (control := re.compile(r"(if|for|while)\s*\(").match(text, at)):
        plain, _, *_ = split_outside_brackets(text[at:], ";")
        if re.search(r"\)\s*\{", plain) and "=" not in plain.partition("{")[0]:
            raise ValueError  # a macro stands for a loop
        return _Statement("plain", (plain,)), at + len(plain) + 1
    end = closing(text, control.end() - 1)
    head = text[control.end() : end]
    body, at = _parse(text, end + 1)
    if control[1] != "if":
        start, condition, step = head.split(";") if control[1] == "for" else ("", head, "")
        return _Statement("for", (start, condition, step), (body,)), at
    other = _Statement("block")
    if word := re.compile(r"\s*else\b").match(text, at):
        other, at = _parse(text, word.end())
    return _Statement("if", (head,), (body, other)), at


def _without_returns(block: _Statement) -> _Statement:
    """`if (outside) return;` at the top level becomes a branch around the rest."""
    for at, part in enumerate(block.parts):
        then = [each.texts[0].strip() for each in part.walk() if each.kind != "block"]
        if then == ["return"]:
            return block._replace(parts=block.parts[:at])
        if part.kind == "if" and then[1:] == ["return"] and part.parts[0].has("return"):
            rest = _without_returns(_Statement("block", (), block.parts[at + 1 :]))
            branch = _Statement("if", (f"!({part.texts[0]})",), (rest, _Statement("block")))
            return block._replace(parts=(*block.parts[:at], branch))
    return block
