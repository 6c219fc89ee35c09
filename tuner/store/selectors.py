"""Reads what selectors are fitted to, and keeps fitted ones for readers that cannot fit."""

import json
import math
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

from tuner.definition.constraints import CACHES, UNCONSTRAINED, Constraints, is_vendors
from tuner.definition.label import claims_of, label_of
from tuner.definition.plan import PTX_TARGET
from tuner.definition.registry import builtin_kernel
from tuner.definition.shape import Field, canonical_json
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.selection.fitting import FAILED, Measured, Outcome, fit
from tuner.selection.selector import (
    ARCHITECTURE,
    CLASS,
    DEVICE,
    LEVELS,
    VENDOR,
    Candidate,
    Claims,
    Selector,
    family_of,
)
from tuner.store.file import decoding
from tuner.store.reader import Reader
from tuner.store.records import IMPORTED, Record, Variant, versions

if TYPE_CHECKING:
    from sqlalchemy import Connection

MOST_SHAPES = 256
"""A selector is fitted to the shapes that were tuned last."""
_NEEDS = re.compile(r'"needs": ?(\[.*?\])')
_PROBLEMS = """
    SELECT p.id, d.key, p.variant, p.shape, r.params, r.time_ms, r.error, r.driver,
        substr(r.plan, 1, 400), instr(r.plan, ?3)
    FROM problems p JOIN kernels k ON k.id = p.kernel_id JOIN devices d ON d.id = p.device_id
    LEFT JOIN records r ON r.problem_id = p.id WHERE k.name = ?1 AND p.precision = ?2
    ORDER BY r.created_at DESC, d.key, p.shape, p.variant
"""
_TRIALS = "SELECT params, time_ms, driver FROM trials WHERE problem_id = ? ORDER BY id"
# It changes with anything that a kernel's selectors depend on.
_STATES = """
    SELECT k.name, p.precision, printf('%d %d %d %.9g %s %d %.15g', length(k.fields),
        count(r.problem_id), total(p.id), total(r.time_ms), max(r.created_at),
        total(length(r.plan)), total((SELECT total(id) FROM trials WHERE problem_id = p.id)))
    FROM problems p JOIN kernels k ON k.id = p.kernel_id
    LEFT JOIN records r ON r.problem_id = p.id GROUP BY 1, 2 HAVING count(r.problem_id)
"""


class _Problem(NamedTuple):
    number: int
    device: str
    variant: str
    shape: str
    params: str | None
    """This and the rest are the winner's, if it has one."""
    time_ms: float
    error: float
    driver: str
    plan_start: str
    has_ptx_target: int


class Evidence:
    """What a database knows of one kernel at one precision. It needs its reader open.

    `devices` holds the keys of those that count, by default all.
    """

    def __init__(
        self, reader: Reader, kernel: str, precision: str, devices: Collection[str] | None = None
    ) -> None:
        self._reader, self.kernel, self.precision = reader, kernel, precision
        rows = map(_Problem._make, reader.query(_PROBLEMS, (kernel, precision, PTX_TARGET)))
        problems = [each for each in rows if devices is None or each.device in devices]
        self._numbers = {each[1:4]: each.number for each in problems}
        self._won = [each for each in problems if each.params]
        self._imported = [each for each in problems if each.variant == IMPORTED.text]
        self._devices = reader.devices()
        self._outcomes: dict[int, tuple[float, dict[str, Outcome]]] = {}

    @cached_property
    def newest(self) -> Record:
        """It speaks for the definition."""
        return self._reader.records_by_id([self._won[0].number])[0]

    @property
    def usual(self) -> Constraints:
        return Constraints(cache=self.newest.plan.meta.get("cache", "warm"))

    @property
    def claims(self) -> Claims:
        if kernel := builtin_kernel(self.kernel):
            return Claims(kernel.any_shape, kernel.any_device)
        return Claims(*claims_of(self.newest.plan))

    def searches(
        self,
        device: Device | None,
        level: int,
        is_shared: bool = False,
        wanted: Constraints = UNCONSTRAINED,
    ) -> list[Measured]:
        """Those of the device's kin at this level, or with no device, of all."""
        family = device and family_of(device, level)
        kin = {k for k, d in self._devices.items() if not device or family_of(d, level) == family}
        usable: dict[tuple[str, str | None], list[_Problem]] = {}
        for each in self._won if family or not device else ():
            variant = Variant.parse(each.variant)
            is_kind = variant.constraints and (variant.kind == "shared") == is_shared
            is_allowed = not (wanted.portable and _reach(each) < CLASS)
            if each.device in kin and is_kind and is_allowed and wanted.allows_error(each.error):
                usable.setdefault((variant.cache, variant.objective), []).append(each)
        # Records of another cache or objective never compete, but stand in where there are none.
        bases = [(wanted.cache, wanted.objective), *product(CACHES, [wanted.objective])]
        bases += [(wanted.cache, None), *product(CACHES, [None])]
        won = next((usable[each] for each in bases if each in usable), [])
        shapes = set(list(dict.fromkeys(each.shape for each in won))[:MOST_SHAPES])
        imported = [e for e in self._imported if e.device in kin and level != DEVICE]
        is_free = not wanted.portable and wanted.max_error is None
        with decoding(self._reader.path):
            return [
                self._measured(each, is_free) for each in (*won, *imported) if each.shape in shapes
            ]

    def selector(
        self,
        fields: Sequence[Field],
        device: Device,
        level: int,
        is_shared: bool,
        wanted: Constraints,
    ) -> Selector | None:
        return fit(self.searches(device, level, is_shared, wanted), fields, level, is_shared)

    def selectors(self, fields: Sequence[Field]) -> Iterator[Selector]:
        """All that a lookup with no constraints can meet, in the order in which it tries them."""
        known = [self._devices[key] for key in sorted({each.device for each in self._won})]
        kinds = {Variant.parse(each.variant).kind == "shared" for each in self._won}
        for level, is_shared in product(LEVELS, sorted(kinds)):
            for device in {family_of(each, level): each for each in known}.values():
                if found := self.selector(fields, device, level, is_shared, self.usual):
                    yield found

    def number_of(self, candidate: Candidate) -> int:
        return self._numbers[candidate.device, candidate.variant, canonical_json(candidate.shape)]

    def _measured(self, problem: _Problem, is_free: bool) -> Measured:
        device, shape = self._devices[problem.device], json.loads(problem.shape)
        if problem.number not in self._outcomes:
            self._outcomes[problem.number] = self._read_outcomes(problem)
        outcomes = self._outcomes[problem.number]
        if problem.params is None:
            return Measured(device, shape, *outcomes, is_reserve=True)
        origin = shape, problem.device, problem.variant
        winner = Candidate(
            json.loads(problem.params), *origin, problem.error, bool(problem.has_ptx_target)
        )
        variant = Variant.parse(problem.variant)
        is_reserve = is_free and (variant.portable or variant.max_error is not None)
        return Measured(device, shape, *outcomes, winner, _reach(problem), is_reserve)

    def _read_outcomes(self, problem: _Problem) -> tuple[float, dict[str, Outcome]]:
        variant, rows = Variant.parse(problem.variant), []
        pooled = problem.device, Variant(variant.kind, variant.cache).text, problem.shape
        if pooled in self._numbers and not variant.objective:
            rows = self._reader.query(_TRIALS, [self._numbers[pooled]])
        rows = [row for row in rows if problem.driver in (None, row["driver"])]
        start = versions([json.loads(row["params"]) for row in rows])[-1]
        times = {text: time_ms for text, time_ms, _ in rows[start:]}
        if problem.params:
            times[problem.params] = times.get(problem.params) or problem.time_ms
        best = (
            times[problem.params]
            if problem.params
            else min(filter(None, times.values()), default=1)
        )
        outcomes = {}
        for text, time_ms in times.items():
            loss = min(max(0.0, math.log(time_ms / best)), FAILED - 0.1) if time_ms else FAILED
            params = json.loads(text)
            outcomes[canonical_json(params)] = Outcome(params, loss)
        return problem.time_ms or best, outcomes


def _reach(problem: _Problem) -> int:
    needs = _NEEDS.search(problem.plan_start)
    if problem.has_ptx_target:
        return ARCHITECTURE
    return VENDOR if needs and any(map(is_vendors, json.loads(needs[1]))) else CLASS


def tuned_on_several(reader: Reader) -> list[tuple[str, str]]:
    """The kernels and precisions that have a record, and problems on more than one device."""
    rows = reader.query(
        "SELECT k.name, p.precision FROM problems p JOIN kernels k ON k.id = p.kernel_id "
        "LEFT JOIN records r ON r.problem_id = p.id GROUP BY 1, 2 "
        "HAVING count(r.problem_id) AND count(DISTINCT p.device_id) > 1"
    )
    return [(kernel, precision) for kernel, precision in rows]


def outdated_selectors(reader: Reader) -> dict[tuple[str, str], str | None]:
    """By kernel and precision, the state that they must be fitted to; None if they must go."""
    stored = reader.query("SELECT DISTINCT kernel, precision, state FROM selectors")
    before, now = ({row[:2]: row[2] for row in rows} for rows in (stored, reader.query(_STATES)))
    return {each: now.get(each) for each in before | now if before.get(each) != now.get(each)}


def selector_rows(reader: Reader, kernel: str, precision: str) -> list[tuple[Any, ...]]:
    """None for a damaged record, which shows once it is read."""
    rows = []
    with suppress(InputError):
        evidence = Evidence(reader, kernel, precision)
        label = label_of(evidence.newest.plan)
        traits = evidence.claims._asdict() | {"default": label and label.default}
        for each in evidence.selectors(reader.kernels()[kernel].fields):
            problems = list(map(evidence.number_of, each.candidates))
            text = json.dumps(each.to_json() | traits | {"problems": problems})
            rows.append((each.level, each.is_shared, each.device.key, text))
    return rows


def put_selectors(
    connection: "Connection", key: tuple[str, str], state: str | None, rows: list[tuple[Any, ...]]
) -> None:
    connection.exec_driver_sql("DELETE FROM selectors WHERE kernel = ? AND precision = ?", key)
    for row in rows:
        connection.exec_driver_sql(
            "INSERT INTO selectors VALUES (?, ?, ?, ?, ?, ?, ?)", (*key, *row, state)
        )
