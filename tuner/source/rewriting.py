"""Changes to a kernel's source that need no help from its author."""

import re
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass

from tuner.source.freedom import head_of
from tuner.source.includes import load_source
from tuner.source.loops import Loops

WRAPPER = "tuned_launch"
PLACE = ("x", "y", "left", "top")
"""What a regrouped kernel is told of the launch: its size and its offset, along two axes."""
_PLACE_NAMES = ("tuned_width", "tuned_height", "tuned_left", "tuned_top")
_REST = r"(?://.*|/\*(?s:.*?)\*/|\\\n|.)*"  # of a directive; a comment can span lines
_OWN_IDS = ("get_global_id(0)", "get_global_id(1)", "get_global_id(2)")
_ONLY_FOR_KERNELS = re.compile(r"work_group_size|vec_type_hint|\b(__)?(local|constant)\b")
# A function, so that a macro evaluates its axis once.
_BY_AXIS = """\
size_t tuned_by_axis(uint tuned_d, size_t tuned_0, size_t tuned_1, size_t tuned_2, uint tuned_3) {
  return tuned_d == 0 ? tuned_0 : tuned_d == 1 ? tuned_1 : tuned_d == 2 ? tuned_2 : tuned_3;
}
"""


def without_defines(source: str, names: Collection[str]) -> str:
    """Their lines are left empty, so that the compiler's line numbers stay the same."""
    pattern = rf"^[ \t]*#[ \t]*define[ \t]+(?:{'|'.join(map(re.escape, names))})\b{_REST}"
    found = re.compile(pattern, re.MULTILINE)
    return found.sub(lambda line: "\n" * line[0].count("\n"), source) if names else source


def offset_macros(offset: Sequence[int]) -> str:
    """Lines that make a launch from zero look like one with this global offset."""
    if not any(offset):
        return ""
    moved = [f"{each} + {by}ul" for each, by in zip(_OWN_IDS, (*offset, 0, 0, 0), strict=False)]
    return _BY_AXIS + _by_axis("get_global_offset", offset, 0) + _by_axis("get_global_id", moved, 0)


@dataclass
class Wrapper:
    """A kernel named WRAPPER, which has `parameters` and calls `entry` with `passed`."""

    entry: str
    parameters: Sequence[str]
    passed: Sequence[str]
    _: KW_ONLY
    required: Sequence[int] | None = None
    """The work-group size that it declares."""
    place: Sequence[str | int | None] | None = None
    """Each number of PLACE, or None for one that is a further parameter."""
    is_whole: bool = False
    """Whether the launch has just the size that `place` gives, in the program's work-groups."""
    merges: bool = False
    """Whether `entry` is told its position. Only then do the members below count."""
    work: tuple[int, int] = (1, 1)
    swaps: bool = False
    """Whether the launch's first axis is the kernel's second."""
    loops: Loops | None = None
    unroll: int = 0
    restricted: Collection[int] = ()
    passed_by_item: Sequence[Sequence[str]] = ()
    """What each of the interleaved items gets in place of `passed`."""

    def around(self, source: str) -> str:
        macros: dict[str, object] = {"ATTRIBUTE": ""}
        if self.required:
            group = (*self.required, 1, 1)[:3]
            macros["ATTRIBUTE"] = f"__attribute__((reqd_work_group_size{group}))"
        parameters, before, after = list(self.parameters), "", ""
        call = f"{self.entry}({', '.join(self.passed)})"
        if self.place is not None:
            pairs = list(zip(_PLACE_NAMES, self.place, strict=True))
            parameters += [f"const uint {name}" for name, known in pairs if known is None]
            place = [name if known is None else f"{known}u" for name, known in pairs]
            macros |= dict(zip("YX" if self.swaps else "XY", place, strict=False))
            if self.is_whole:
                macros["IS_WHOLE"] = 1
            elif self.merges:
                before, source, after, call = self._told_its_place(source, ", ".join(place), macros)
        if not _ONLY_FOR_KERNELS.search(source):  # or else it would be compiled twice
            kernel = re.compile(rf"\b(__)?kernel(?=\s+{head_of(self.entry).pattern})")
            source = kernel.sub("__attribute__((always_inline))", source)
        macros |= {"PARAMETERS": ", ".join(parameters), "CALL(tuned_a, tuned_b)": call}
        lines = "".join(f"#define TUNED_{name} {text}\n" for name, text in macros.items())
        # The source may end in a backslash.
        return f"{before}{source}\n\n{after}{lines}{load_source('recording/wrapper.cl')}"

    def _told_its_place(
        self, source: str, place: str, macros: dict[str, object]
    ) -> tuple[str, str, str, str]:
        """The lines before the source, the source, the lines after it, and one item's call."""
        source = head_of(self.entry).sub(r"\g<0>TUNED_PLACE, TUNED_POSITION, ", source)
        across, down = self.work[:: -1 if self.swaps else 1]
        sides = self.required or ("get_local_size(0)", "get_local_size(1)")
        macros |= {"ACROSS": across, "DOWN": down, "WIDTH": sides[0], "HEIGHT": (*sides, 1)[1]}

        def arguments(a: str, b: str, passed: Sequence[str] = self.passed) -> str:
            return ", ".join((*((b, a) if self.swaps else (a, b)), *passed))

        after, callee = "", self.entry
        if self.loops and self.unroll:
            callee = "tuned_one"
            after += self.loops.function(callee, 1, self.unroll, ())
        if self.loops and self.passed_by_item:
            items = self.passed_by_item
            after += self.loops.function("tuned_all", len(items), self.unroll, self.restricted)
            each = (
                arguments(f"TUNED_COLUMN({n})", f"TUNED_ROW({n})", own)
                for n, own in enumerate(items)
            )
            macros["CALL_ALL"] = f"tuned_all({place}, {', '.join(each)})"
        call = f"{callee}({place}, {arguments('tuned_a', 'tuned_b')})"
        return _BY_AXIS + load_source("recording/place.h") + "\n", source, after, call


def _by_axis(function: str, values: Sequence[object], beyond: int) -> str:
    given = ", ".join(map(str, (*values, beyond, beyond, beyond, beyond)[:4]))
    return f"#define {function}(d) tuned_by_axis(d, {given})\n"
