"""Turns a saved launch and a configuration into a step, and into the terms on which the layer may
put that step in the place of other launches. cpp/layer/winners.hpp reads the terms."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tuner.definition.arguments import NULL
from tuner.definition.plan import Argument, Buffer, Constant, Local, Scalar, Step
from tuner.recording.arrays import is_written, scalar_name
from tuner.recording.launches import FLOATS, RecordedLaunch, offset_of
from tuner.recording.parameters import Draft
from tuner.source.loops import Loops
from tuner.source.rewriting import PLACE, WRAPPER, Wrapper, offset_macros

_ADDRESSING = ("NONE", "CLAMP_TO_EDGE", "CLAMP", "REPEAT", "MIRRORED_REPEAT")
_CL_ADDRESS_NONE = 0x1130
_CL_FILTER_LINEAR = 0x1141
Sizes = tuple[Sequence[int], Sequence[int] | None]


@dataclass
class Variation:
    entry: str
    launch: RecordedLaunch
    draft: Draft
    foldable: Sequence[int] = ()
    """The indices of arguments. The launch's size has the one after the last."""
    merges: bool = False
    loops: Loops | None = None
    assumes: bool = False
    """Whether the source may state assumptions."""
    grid: Sizes | None = None
    """The sizes that the definition gives, if it does."""
    given: Mapping[int, Constant | Local] = field(default_factory=dict)
    """Arguments that the definition gives."""

    @cached_property
    def folded(self) -> list[int]:
        indices = [at for at in self.foldable if at not in self.given and self.draft.folds]
        return [at for at in indices if at < len(self._args) or not self.grid]

    @property
    def is_wrapped(self) -> bool:
        draft, has_samplers = self.draft, any(arg["kind"] == "s" for arg in self._args)
        changes = self.folded, self._regroups, draft.restricts, draft.requires_group
        return has_samplers or any(changes)

    def step(self, source: str, options: Sequence[str]) -> Step:
        """`source` has the draft's prelude, and `options` its options."""
        size, group = self._sizes()
        slots = [self.given.get(at) or self._slot(self._args[at]) for at in self._passed_on]
        offset = offset_macros(() if self._is_placed else self.launch["offset"] or ())
        if not self.is_wrapped:
            return Step(offset + source, self.entry, slots, size, group, tuple(options))
        slots += [self._slot(self._args[at]) for _, at in self._repeated]
        slots += [Constant("uint32", [number]) for number in self._told.values()]
        declared, passed, samplers = [], [], ""
        for at, arg in enumerate(self._args):
            passed.append(name := f"tuned_{at}")
            if arg["kind"] == "s":  # a plan has no samplers, so the source gets them
                samplers += f"__constant sampler_t {name} = {_sampler_flags(*arg['value'])};\n"
            elif at in self.folded:
                passed[-1] = f"({arg['type']}){int.from_bytes(arg['value'], 'little')}ul"
            else:
                is_new = at in self._restricted and not arg["type"].endswith(" restrict")
                declared.append(f"{arg['type']}{' restrict' if is_new else ''} {name}")
        by_item = [list(passed) for _ in range(self._interleaved)]
        for item, at in self._repeated:
            by_item[item][at] = name = f"tuned_{at}_{item}"
            declared.append(f"{self._args[at]['type'].removesuffix(' restrict')} restrict {name}")
        place = [None if name in self._told else n for name, n in self._place.items()]
        wrapper = Wrapper(
            self.entry,
            declared,
            passed,
            required=group if self.draft.requires_group else None,
            place=place if self._regroups or len(self._args) in self.folded else None,
            is_whole=not self._regroups,
            merges=self.merges,
            work=(self.draft.work[0], self.draft.work[1]),
            swaps=bool(self.draft.swaps),
            loops=self.loops,
            unroll=self.draft.unroll,
            restricted=self._restricted,
            passed_by_item=by_item,
        )
        options = (*options, f"-DTUNED_ASSUMES={self.assumes:d}")
        return Step(
            wrapper.around(offset + samplers + source), WRAPPER, slots, size, group, options
        )

    def terms(self, *, is_pinned: bool) -> dict[str, Any]:
        """One that `is_pinned` serves only the recorded sizes and values."""
        launch, args = self.launch, list(enumerate(self._args))
        is_fixed = is_pinned or len(args) in self.folded
        sizes = zip("xyz", launch["size"], strict=False)
        names = [arg["name"] for _, arg in args]
        return {
            "size": launch["size"],
            "group": launch["group"],
            "needs_group": is_pinned or bool(self.draft.requires_group and not self._regroups),
            "offset": None if "left" in self._told and not is_pinned else offset_of(launch),
            "conditions": [f"{name} {n} =" for name, n in sizes if is_fixed],
            "own_size": self._formulas() if self._regroups else None,
            "argument_count": len(args),
            "arguments": [
                *(
                    _given(self.given[n]) if n in self.given else {"index": n}
                    for n in self._passed_on
                ),
                *({"index": at} for _, at in self._repeated),
                *({"formula": name} for name in self._told),
            ],
            "unchanged": self.folded,
            "folded": [
                {"index": at, "bytes": bytes(arg["value"]).hex()}
                for at, arg in args
                if at in self.folded
            ],
            "samplers": [{"index": at, "modes": a["value"]} for at, a in args if a["kind"] == "s"],
            "memory": [
                {
                    "index": at,
                    "name": arg["name"],
                    "first": names.index(arg["array"]) if "array" in arg else -1,
                    "is_written": "array" in arg and is_written(launch, arg["array"]),
                }
                for at, arg in args
                if arg["kind"] in "bi"
            ],
            "digest": _digest(self._args) if is_pinned else "",
        }

    @property
    def _args(self) -> list[dict[str, Any]]:
        return list(self.launch["args"])

    @property
    def _regroups(self) -> bool:
        return bool(self.draft.group[0])

    @property
    def _is_placed(self) -> bool:
        return self._regroups and self.merges

    @property
    def _passed_on(self) -> list[int]:
        kept = (at for at, arg in enumerate(self._args) if arg["kind"] != "s")
        return [at for at in kept if at not in self.folded]

    @property
    def _restricted(self) -> list[int]:
        """The layer replaces a launch only if the same arguments share memory as in this one."""
        arrays = [arg.get("array") if arg["kind"] == "b" else None for arg in self._args]
        own = (at for at, array in enumerate(arrays) if array and arrays.count(array) == 1)
        return list(own) if self.draft.restricts else []

    @property
    def _interleaved(self) -> int:
        return math.prod(self.draft.work) if self.draft.interleaves else 0

    @property
    def _repeated(self) -> list[tuple[int, int]]:
        """An item and an argument, for each written buffer that the item gets by a parameter of
        its own. NVIDIA's compiler keeps sums in registers only then."""
        args = self._args
        changed = [at for at in self._restricted if args[at]["before"] != args[at]["after"]]
        return [(item, at) for item in range(1, self._interleaved) for at in changed]

    @property
    def _place(self) -> dict[str, int]:
        numbers = (*(*self.launch["size"], 1)[:2], *offset_of(self.launch)[:2])
        return dict(zip(PLACE, numbers, strict=True))

    @property
    def _told(self) -> dict[str, int]:
        """The numbers of PLACE that are given at launch."""
        size, offset = PLACE[:2], PLACE[2:]
        names = [] if len(self._args) in self.folded else [*size[: len(self.launch["size"])]]
        names += offset if self.merges and any(offset_of(self.launch)) else ()
        return {name: self._place[name] for name in names if self._regroups}

    def _new_axes(self) -> list[tuple[int, int, int]]:
        """For each axis of the new launch: the kernel's axis, the items merged, and the group."""
        axes = list(zip(range(3), (*self.draft.work, 1), (*self.draft.group, 1), strict=True))
        axes[:2] = axes[1::-1] if self.draft.swaps else axes[:2]
        return axes[: len(self.launch["size"])]

    def _sizes(self) -> Sizes:
        if not self._regroups:
            return self.grid or (self.launch["size"], self.launch["group"])
        axes, size = self._new_axes(), self.launch["size"]
        return [math.ceil(size[at] / work) for at, work, _ in axes], [side for *_, side in axes]

    def _formulas(self) -> list[str]:
        return [
            f"{'xyz'[at]} {work * side - 1} + {work * side} / {side} *"
            for at, work, side in self._new_axes()
        ]

    def _slot(self, arg: Mapping[str, Any]) -> Argument:
        if arg["kind"] == "l":
            return Local(arg["size"])
        if arg["kind"] not in "fv":
            return Buffer(arg["array"]) if "array" in arg else NULL
        # The stored plans of version 1 have this form, and keep their hashes.
        if "runs" not in self.launch and self.draft == Draft() and not self.is_wrapped:
            if arg["kind"] == "f":
                return Scalar(arg["name"], FLOATS[arg["type"]])
            return Constant("uint8", arg["value"])
        return Scalar(scalar_name(arg), "bytes")


def _given(arg: Constant | Local) -> dict[str, Any]:
    if isinstance(arg, Local):
        return {"size": arg.bytes}
    data = np.array(arg.values, arg.dtype).tobytes()
    return {"size": len(data), "bytes": data.hex()}


def _digest(args: Sequence[Mapping[str, Any]]) -> str:
    """It stands for the values, which therefore stay out of the database."""

    def text(arg: Mapping[str, Any]) -> bytes:
        if arg["kind"] in "fv":
            return bytes(arg["value"])
        image = f"{arg['region'][0]} {arg['bytes']}" if "region" in arg else ""
        return str(arg.get("size", image)).encode()

    return hashlib.sha256(b"".join(text(arg) + b";" for arg in args)).hexdigest()


def _sampler_flags(is_normalized: int, addressing: int, filtering: int) -> str:
    return (
        f"CLK_NORMALIZED_COORDS_{'TRUE' if is_normalized else 'FALSE'} | "
        f"CLK_ADDRESS_{_ADDRESSING[addressing - _CL_ADDRESS_NONE]} | "
        f"CLK_FILTER_{'LINEAR' if filtering == _CL_FILTER_LINEAR else 'NEAREST'}"
    )
