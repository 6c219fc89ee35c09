"""Changes to a kernel's source that need no help from its author, and when they are safe."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from tuner.source.includes import load_source
from tuner.source.macros import NAME, all_macros, code_of, collapsed, typedefs

WRAPPER = "tuned_launch"
_GROUP_WORDS = re.compile(
    r"(__)?local|barrier|get_(enqueued_)?local_\w+|get_group_id|get_num_groups|async_work_group\w+"
    r"|get_global_linear_id|get_work_dim|\w*(sub|work)_group_(?!size(_hint)?$)\w+|(__)?asm(__)?"
)
_ORDER_WORDS = re.compile(r"atom(ic)?_\w+|printf|enqueue_kernel")
_OWN_PRODUCT = re.compile(r"(def|defined?|-D)\W*m(ad|ul)24\b")
_DIRECTIVE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_FUNCTION = re.compile(r"(\w+)\s*\((?:[^(){};]|\([^(){};]*\))*\)\s*$")
_REST = r"(?://.*|/\*(?s:.*?)\*/|\\\n|.)*"  # of a directive; a comment can span lines
_STATIC = re.compile(r"(?:\w+[ \t]+)*\bstatic\b[^;(){}=]*[;=]")
_NO_VARIABLE = re.compile(r"|[^=]*[)@]|(struct|union|enum)\s+\w+")
_ATTRIBUTE = re.compile(r"__attribute__\s*\(\((?:[^(){};]|\([^(){};]*\))*\)\)")
_OWN_IDS = ("get_global_id(0)", "get_global_id(1)", "get_global_id(2)")
# A function, so that a macro evaluates its axis once.
_BY_AXIS = """\
size_t tuned_by_axis(uint tuned_d, size_t tuned_0, size_t tuned_1, size_t tuned_2, uint tuned_3) {
  return tuned_d == 0 ? tuned_0 : tuned_d == 1 ? tuned_1 : tuned_d == 2 ? tuned_2 : tuned_3;
}
"""


class Freedom(NamedTuple):
    """What a kernel's text allows. It errs on the side of allowing too little."""

    repeats: bool
    """Its result cannot depend on the order in which its work-items run."""
    regroups: bool
    """Its work-items know nothing of their work-group."""
    merges: bool
    """One work-item can also do the work of others."""
    widens: bool
    """It has 24-bit products, which can become ordinary ones."""
    is_callable: bool
    """It has no local memory, with which a call from another kernel is undefined in OpenCL."""


@lru_cache(maxsize=64)
def freedom_of(source: str, entry: str, options: tuple[str, ...]) -> Freedom:
    """It follows macros, types and calls from the kernel, through all the branches of each #if."""
    code = code_of(source)
    everything = f"{code} {options}"
    macros = all_macros(code, options)
    functions = _functions(_ATTRIBUTE.sub(" ", _DIRECTIVE.sub("", code)), macros)
    texts = [*macros, *typedefs(code), *(functions or ())]
    reached = _reached({entry}, texts)
    is_hidden = any("##" in text for name, text in macros if name in reached)
    if is_hidden or entry not in dict(functions or ()):
        reached = set(NAME.findall(everything))
    helpers = {name for name, _ in functions or () if name in reached} - {entry}
    repeats = not any(map(_ORDER_WORDS.fullmatch, reached))
    is_pasted = is_hidden and bool(re.search(r"\b(get|sub|work)_\w*\s*##", code))
    regroups = repeats and not is_pasted and not any(map(_GROUP_WORDS.fullmatch, reached))
    # Only the kernel's own body can be told which item's work it is doing.
    has_own_ids = "get_global_id" not in _reached(helpers, texts) and functions is not None
    # A kernel that others call cannot be given more parameters.
    uses = re.findall(rf"\b{re.escape(entry)}\s*\(", everything)
    merges = regroups and has_own_ids and 0 < len(_head(entry).findall(code)) == len(uses)
    has_products = bool(reached & {"mad24", "mul24"})
    widens = repeats and has_products and not _OWN_PRODUCT.search(everything)
    is_callable = not reached & {"local", "__local"}
    return Freedom(repeats, regroups, merges, widens, is_callable)


def may_have_variables(source: str, options: Sequence[str]) -> bool:
    """Whether it may have global variables (OpenCL C 2.0). Drivers do not report them reliably."""
    if not any(re.match(r"-cl-std=(?!CL1)", each, re.IGNORECASE) for each in options):
        return False
    code = _ATTRIBUTE.sub(" ", code_of(source))
    macros = all_macros(code, options)
    outside = _outside_functions(_DIRECTIVE.sub("", code))
    used = _reached(set(NAME.findall(outside)), macros)
    pasted = (_outside_functions(text) for name, text in macros if name in used and ";" in text)
    for statement in (*";".join((outside, *pasted)).split(";"), *_STATIC.findall(code)):
        words = {word.lstrip("_") for word in _reached(set(NAME.findall(statement)), macros)}
        is_constant = bool(words & {"constant", "sampler_t"}) and "global" not in words
        if not (is_constant or "typedef" in words or _NO_VARIABLE.fullmatch(statement.strip())):
            return True
    return False


def _outside_functions(code: str) -> str:
    return re.sub(r"\)\s*@", ");", collapsed(code, "{}"))


def without_defines(source: str, names: Collection[str]) -> str:
    """Their lines are left empty, so that the compiler's line numbers stay the same."""
    pattern = rf"^[ \t]*#[ \t]*define[ \t]+(?:{'|'.join(map(re.escape, names))})\b{_REST}"
    found = re.compile(pattern, re.MULTILINE)
    return found.sub(lambda line: "\n" * line[0].count("\n"), source) if names else source


def offset_macros(offset: Sequence[int]) -> str:
    """Lines that make a launch from zero look like one with this global offset."""
    return _BY_AXIS + _positions(offset, _OWN_IDS) if any(offset) else ""


def wrapped(
    source: str,
    entry: str,
    parameters: Sequence[str],
    passed: Sequence[str],
    *,
    size: Sequence[int],
    offset: Sequence[int],
    required: Sequence[int] | None,
    work: tuple[int, int] | None,
    tells_range: bool,
) -> str:
    """The source with a kernel WRAPPER, which has `parameters` and calls `entry` with `passed`.

    The launch can be larger than `size`. With `work`, each of its items does that many items' work
    along two axes. `tells_range` lets the compiler drop the kernel's own tests of its position.
    """
    macros: dict[str, object] = {"X": size[0], "Y": (*size, 1)[1], "TELLS_RANGE": int(tells_range)}
    group = (*required, 1, 1)[:3] if required else None
    macros["ATTRIBUTE"] = f"__attribute__((reqd_work_group_size{group}))" if group else ""
    before = _BY_AXIS + _by_axis("get_global_size", size, 1)
    if work is None:
        before += _positions(offset, _OWN_IDS) if any(offset) else ""
    else:
        # The constants serve the source's other kernels, which must still compile.
        before += "__constant uint tuned_x = 0, tuned_y = 0;\n"
        before += _positions(offset, ("tuned_x", "tuned_y", _OWN_IDS[2]))
        source = _head(entry).sub(r"\g<0>const uint tuned_x, const uint tuned_y, ", source)
        passed = ["tuned_x", "tuned_y", *passed]
        width, height = group[:2] if group else ("get_local_size(0)", "get_local_size(1)")
        macros |= {"ACROSS": work[0], "DOWN": work[1], "WIDTH": width, "HEIGHT": height}
    macros |= {"PARAMETERS": ", ".join(parameters), "CALL": f"{entry}({', '.join(passed)})"}
    lines = "".join(f"#define TUNED_{name} {text}\n" for name, text in macros.items())
    # The source may end in a backslash.
    return f"{before}{source}\n\n{lines}{load_source('recording/wrapper.cl')}"


def _positions(offset: Sequence[int], ids: Sequence[str]) -> str:
    moved = [f"{each} + {by}ul" for each, by in zip(ids, (*offset, 0, 0, 0), strict=False)]
    return _by_axis("get_global_offset", offset, 0) + _by_axis("get_global_id", moved, 0)


def _by_axis(function: str, values: Sequence[object], beyond: int) -> str:
    given = ", ".join(map(str, (*values, beyond, beyond, beyond, beyond)[:4]))
    return f"#define {function}(d) tuned_by_axis(d, {given})\n"


def _head(entry: str) -> re.Pattern[str]:
    return re.compile(rf"\bvoid\s+{re.escape(entry)}\s*\(")


def _functions(code: str, macros: Sequence[tuple[str, str]]) -> list[tuple[str, str]] | None:
    """The name and text of each; None where macros or the branches of an #if hide where one is."""
    found, outside, depth, start, opening = [], "", 0, 0, 0
    for mark in re.finditer(r"[{};]", code):
        depth += {"{": 1, "}": -1}.get(mark[0], 0)
        if depth < 0:
            return None
        if mark[0] == "{" and depth == 1:
            opening = mark.start()
        if mark[0] == "}" and depth == 0:
            if head := _FUNCTION.search(code[start:opening]):
                found.append((head[1], code[start : mark.end()]))
            elif not re.search(r"=|\b(struct|union|enum)\b[^()]*$", code[start:opening]):
                return None
        if depth == 0:
            outside += code[start : opening if mark[0] == "}" else mark.end()] + " "
            start = mark.end()
    used, names = _reached(set(NAME.findall(outside + code[start:])), macros), dict(found)
    is_hidden = any(name in names or (name in used and "{" in text) for name, text in macros)
    return None if depth or is_hidden else found


def _reached(names: set[str], texts: Sequence[tuple[str, str]]) -> set[str]:
    while True:
        found = {word for name, text in texts if name in names for word in NAME.findall(text)}
        if found <= names:
            return names
        names = names | found
