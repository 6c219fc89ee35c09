"""Which rewritings a kernel's text allows. It errs on the side of allowing too little."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from tuner.source.functions import ATTRIBUTE, DIRECTIVE, Outline, outline_of, reached
from tuner.source.macros import NAME, all_macros, code_of, collapsed

FLOAT_WORD = re.compile(
    r"(convert_|as_)?(half|float|double)(\d+)?(_\w\w\w)*|(read|write)_image[fh]|v(load|store)a?_half\w*"
)
FLOAT_LITERAL = re.compile(r"(?<![\w.)\]])(\d+\.|\.\d|\d+[eE][-+]?\d)")
_GROUP_WORD = re.compile(
    r"(__)?local|barrier|get_(enqueued_)?local_\w+|get_group_id|get_num_groups|async_work_group\w+"
    r"|get_global_linear_id|get_work_dim|\w*(sub|work)_group_(?!size(_hint)?$)\w+|(__)?asm(__)?"
)
_UNCALLABLE = re.compile(r"\w*reqd_sub_group_size|enqueue_kernel")
_OWN_PRODUCT = re.compile(r"(def|defined?|-D)\W*m(ad|ul)24\b")
_STATIC = re.compile(r"(?:\w+[ \t]+)*\bstatic\b[^;(){}=]*[;=]")
_NO_VARIABLE = re.compile(r"|[^=]*[)@]|(struct|union|enum)\s+\w+")


class Freedom(NamedTuple):
    wraps: bool
    """Another kernel can call it."""
    regroups: bool
    """Its work-items know nothing of their work-group."""
    merges: bool
    """One work-item can also do the work of others."""
    widens: bool
    """It has 24-bit products, which can become ordinary ones."""
    has_local_memory: bool
    """With it, a call from another kernel is undefined in OpenCL."""
    has_floats: bool
    prints: bool
    tie: str
    """The word that keeps its work-groups as they are."""
    atomic: str
    """One of its atomic functions."""


def head_of(entry: str) -> re.Pattern[str]:
    return re.compile(rf"\bvoid\s+{re.escape(entry)}\s*\(")


@lru_cache(maxsize=64)
def freedom_of(source: str, entry: str, options: tuple[str, ...]) -> Freedom:
    outline = outline_of(source, options)
    code, words = outline.code, outline.reached_from(entry)
    everything = f"{code} {options}"

    def first(pattern: re.Pattern[str]) -> str:
        found = filter(pattern.fullmatch, words)
        return min(found, key=lambda word: (_place(outline, entry, word), word), default="")

    # Only the kernel's own body can be told which item's work it is doing, and of how many.
    in_helpers = outline.reached({each.name for each in outline.named(words)} - {entry})
    # A kernel that others call cannot be given more parameters.
    uses = re.findall(rf"\b{re.escape(entry)}\s*\(", everything)
    is_placed = (
        outline.functions is not None
        and in_helpers.isdisjoint(("get_global_id", "get_global_size", "get_global_offset"))
        and 0 < len(head_of(entry).findall(code)) == len(uses)
    )
    wraps = not any(map(_UNCALLABLE.fullmatch, NAME.findall(everything)))
    pasted = outline.is_pasted(words) and re.search(r"\b(get|sub|work)_\w*(?=\s*##)", code)
    tie = first(_GROUP_WORD) or (pasted[0] if pasted else "")
    tie = tie or ("get_global_size" if "get_global_size" in words and not is_placed else "")
    regroups = wraps and not tie
    return Freedom(
        wraps,
        regroups,
        merges=regroups and is_placed,
        widens=bool(words & {"mad24", "mul24"}) and not _OWN_PRODUCT.search(everything),
        has_local_memory=bool(words & {"local", "__local"}),
        has_floats=any(map(FLOAT_WORD.fullmatch, NAME.findall(everything)))
        or bool(FLOAT_LITERAL.search(code)),
        prints="printf" in words,
        tie=tie,
        atomic=first(re.compile(r"atom(ic)?_\w+")),
    )


def line_of(source: str, entry: str, options: tuple[str, ...], word: str) -> int:
    """Where the kernel uses this word, counted from 0. It is 0 if only an option has the word."""
    at = _place(outline_of(source, options), entry, word)
    return source.count("\n", 0, at) if at < len(source) else 0


def _place(outline: Outline, entry: str, word: str) -> int:
    """In the kernel if it is there, else in a function that it calls, else anywhere."""
    pattern = re.compile(rf"\b{re.escape(word)}\b")
    functions = [*outline.named([entry]), *outline.named(outline.reached_from(entry))]
    spans = [*((each.start, each.end) for each in functions), (0, len(outline.source))]
    found = (pattern.search(outline.uncommented, *span) for span in spans)
    return next((each.start() for each in found if each), len(outline.source))


def may_have_variables(source: str, options: Sequence[str]) -> bool:
    """Whether it may have global variables (OpenCL C 2.0). Drivers do not report them reliably."""
    if not any(re.match(r"-cl-std=(?!CL1)", each, re.IGNORECASE) for each in options):
        return False
    code = ATTRIBUTE.sub(" ", code_of(source))
    macros = all_macros(code, options)
    outside = _outside_functions(DIRECTIVE.sub("", code))
    used = reached(set(NAME.findall(outside)), macros)
    pasted = (_outside_functions(text) for name, text in macros if name in used and ";" in text)
    for statement in (*";".join((outside, *pasted)).split(";"), *_STATIC.findall(code)):
        words = {word.lstrip("_") for word in reached(set(NAME.findall(statement)), macros)}
        is_constant = bool(words & {"constant", "sampler_t"}) and "global" not in words
        if not (is_constant or "typedef" in words or _NO_VARIABLE.fullmatch(statement.strip())):
            return True
    return False


def _outside_functions(code: str) -> str:
    return re.sub(r"\)\s*@", ");", collapsed(code, "{}"))
