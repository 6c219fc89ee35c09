"""Python values as constexpr C++ initialisers of the types in cpp/include/tuned."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tuner.definition.plan import Argument, Plan, Sizing, Step
from tuner.definition.shape import Field
from tuner.store.records import Key

# MSVC takes 16,380 bytes in one literal and 65,535 in adjacent ones; a piece stays under both.
_PIECE_BYTES = 16_000
_LINE_BYTES = 500


class Tables:
    """Collects the arrays that spans point to, each once, in an order that compiles."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}
        self._sources: dict[str, str] = {}

    @property
    def definitions(self) -> list[str]:
        return [
            f"inline constexpr {item_type} {name}[] = {{{items}}};"
            for (item_type, items), name in self._names.items()
        ]

    def span(self, item_type: str, items: Iterable[str], separator: str = ", ") -> str:
        listed = list(items)
        if not listed:
            return "{}"
        return braces(self.array(item_type, separator.join(listed)), len(listed))

    def rows(self, item_type: str, items: Iterable[str]) -> str:
        return self.span(item_type, (f"\n    {item}" for item in items), ",")

    def values(self, pairs: Mapping[str, object]) -> str:
        return self.span("Value", (literals(name, value) for name, value in pairs.items()))

    def texts(self, texts: Iterable[str]) -> str:
        return self.span("std::string_view", map(literal, texts))

    def kernel(
        self, name: str, fields: Iterable[Field], meta: Mapping[str, Any], selectors: str
    ) -> str:
        return braces(
            literal(name),
            self.fields(fields),
            self.texts(meta.get("minor_fields", ())),
            literal(meta.get("cache") == "cold"),
            literal("label" in meta),
            selectors,
        )

    def fields(self, fields: Iterable[Field]) -> str:
        return self.rows("Field", map(self._field, fields))

    def plan(self, plan: Plan, fields: Iterable[Field], key: Key) -> str:
        steps, sizing = plan.steps, "nullptr"
        if plan.sizing is not None:
            formulas = plan.sizing.formulas
            rows = self.rows("Formula", (literals(*formula) for formula in formulas))
            sizing = self.array("Sizing", braces(rows, self.texts(plan.sizing.conditions)))
            # Zeros, so that a program that launches the steps by itself cannot run another size's.
            blank = Sizing([formula._replace(expression="0") for formula in formulas], ())
            steps = Plan(plan.steps, sizing=blank).sized({}).steps
        return braces(
            self.rows("Step", map(self._step, steps)),
            self.texts(sorted(set(plan.needs))),
            sizing,
            self.fields(fields),
            self.values(key.shape),
            literal(key.precision),
            literal(key.kernel),
            self._meta(plan.meta),
        )

    def _meta(self, meta: Mapping[str, Any]) -> str:
        """The part that the executor reads."""
        return braces(
            literal("label" in meta),
            literal("arguments" in meta),
            self.texts(meta.get("arguments", ())),
            literal("recorded" in meta),
            self.values(meta.get("element_bytes", {})),
            self.texts(meta.get("always_aligned", ())),
        )

    def array(self, item_type: str, items: str) -> str:
        return "detail::" + self._names.setdefault((item_type, items), f"t{len(self._names)}")

    def _field(self, field: Field) -> str:
        required = field.default is None
        return braces(
            *map(literal, (field.name, field.group, required)),
            literals("", 0 if required else field.default),
            literal(field.minimum),
            self._unnamed(field.choices),
        )

    def _step(self, step: Step) -> str:
        if step.source not in self._sources:
            self._sources[step.source] = self.rows("std::string_view", _pieces(step.source))
        return braces(
            self._sources[step.source],
            literal(step.entry),
            literal(" ".join(step.options)),
            self.span("std::size_t", map(literal, step.global_size)),
            self.span("std::size_t", map(literal, step.local_size or ())),
            self.rows("Argument", map(self._argument, step.args)),
            literal(step.once),
            literal(step.call is not None),
        )

    def _argument(self, arg: Argument) -> str:
        members = vars(arg)
        return braces(
            f"Kind::{type(arg).__name__.lower()}",
            *(literal(members.get(name, "")) for name in ("name", "dtype")),
            *(literal(members.get(name, 0)) for name in ("bytes", "width", "height", "channels")),
            self._unnamed(members.get("values", ())),
        )

    def _unnamed(self, values: Iterable[object]) -> str:
        return self.span("Value", (literals("", value) for value in values))


def braces(*members: object) -> str:
    return f"{{{', '.join(map(str, members))}}}"


def literals(*values: object) -> str:
    return braces(*map(literal, values))


def literal(value: object) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        if value == -(2**63):  # its digits alone fit no signed type
            return f"({value + 1} - 1)"
        if not -(2**63) < value < 2**64:
            return f"{value}.0"
        return f"{value}u" if value >= 2**63 else str(value)
    if isinstance(value, float):
        special = "quiet_NaN" if math.isnan(value) else "infinity"
        limit = f"{'-' if value < 0 else ''}std::numeric_limits<double>::{special}()"
        return repr(value) if math.isfinite(value) else limit
    return f"{quoted(str(value).encode())}sv"


def quoted(data: bytes) -> str:
    # Octal escapes end after three digits, unlike hexadecimal ones; "?" could start a trigraph.
    plain = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}" for byte in data
    )
    return '"' + "".join(plain).replace("\\012", "\\n") + '"'


def _pieces(source: str) -> Iterator[str]:
    data = source.encode()
    for start in range(0, len(data), _PIECE_BYTES):
        lines = data[start : start + _PIECE_BYTES].splitlines(keepends=True)
        parts = (
            line[at : at + _LINE_BYTES] for line in lines for at in range(0, len(line), _LINE_BYTES)
        )
        yield "\n    ".join(map(quoted, parts)) + "sv"
