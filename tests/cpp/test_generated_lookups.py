"""On random databases, the exported header and the C++ reader choose as Python does."""

import json
import random
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from support.cpp_tools import build, run
from support.stored_samples import DEVICE, make_record

from tuner.definition import Algorithm, Array, Constant, Field, Kernel, Parameter, Plan, Step
from tuner.definition.constraints import UNCONSTRAINED
from tuner.devices.identity import Reported, identify
from tuner.formats.cpp.header import export_cpp
from tuner.formats.selected import select
from tuner.runtime.listing import read_listing
from tuner.runtime.matching import Matcher
from tuner.store.database import Database
from tuner.store.reader import Reader
from tuner.store.records import Key, Variant

MARKS = range(12)  # each of a device's records has its own
SIZES = (4, 8, 16)
RANGES = ("1..6", "7..12", "3..20")
MODES = [{}, {"bias": 1}, {"relu": 1}, {"bias": 1, "relu": 1}]
LIMITS = ("", "", "portable", "max_error=1e-06", "objective=energy")


def plan(config, shape, device):
    size = Constant("int32", [shape.n])
    return Plan([Step("kernel void f(int n) {}", "f", [size], [1], None, [f"-DM={config.MARK}"])])


WARM = Kernel(
    "warm",
    [Algorithm([Parameter("MARK", list(MARKS))], plan)],
    lambda shape: {"y": Array([shape.n], shape.dtype, "output")},
    fields=[Field("n"), Field("bias", 0, 0), Field("relu", 0, 0)],
    any_shape=True,
    run_time_sizes=["n"],
    minor_fields=["bias", "relu"],
)
KERNELS = [WARM, replace(WARM, name="cold", cache="cold")]


def random_record(rng, kernel, device, mark):
    kind, cache = rng.choice(["", "", "range", "shared"]), rng.choice(["", "cold"])
    variant = Variant.parse(",".join(filter(None, (kind, cache, rng.choice(LIMITS)))))
    shape = kernel.shape(
        {"n": rng.choice(RANGES if kind == "range" else SIZES)} | rng.choice(MODES)
    )
    stored = kernel.as_stored(kernel.plan({"MARK": mark}, shape, device), shape, device)
    return replace(
        make_record(time_ms=rng.uniform(0.1, 1)),
        key=Key(kernel.name, "fp32", shape.canonical, device, variant),
        params={"MARK": mark},
        plan=stored,
        plan_hash=stored.hash,
        flops=rng.randrange(1 << 40),
        created_at=f"2026-01-{10 + mark}T12:00:00Z",
    )


def device_of(reported, driver):
    return replace(DEVICE, **identify(reported), driver=driver)


def fill(path, rng, devices):
    with Database(path) as database:
        for reported in devices:
            for kernel in KERNELS:
                for mark in MARKS[: rng.randint(1, len(MARKS))]:
                    device = device_of(reported, rng.choice(["1.0", "1.0", "2.0"]))
                    record = random_record(rng, kernel, device, mark)
                    store = database.trial_store(record.key, kernel.fields)
                    store.save(record, store.record())


def pythons_answers(kernel, given, device, path):
    """The answer from the shape's own records, and else those that it could borrow."""
    matcher = Matcher(kernel, kernel.shape(given or {"n": 1}), device, path, UNCONSTRAINED)
    own = next(matcher.tuned() if given else matcher.for_any_shape(), None)
    named = [f"{each.match} {each.params['MARK']}" for each in ([own] if own else matcher.lent())]
    # With no stored claim, C++ borrows only from a shared record of the very shape.
    return named if own else [None, *named] if given else [None]


@pytest.mark.slow
def test_all_three_choose_the_same_record(tmp_path, db_path):
    if not Path("/usr/include/sqlite3.h").exists():
        pytest.skip("needs SQLite's headers")
    rng = random.Random(29)
    devices = [Reported("Acme", f"Rocket {number}") for number in range(40)]
    fill(db_path, rng, devices)
    with Reader(db_path) as reader:
        records = [(each, False) for each in reader.records()]
    fields = {kernel.name: kernel.fields for kernel in KERNELS}
    (tmp_path / "tuned.hpp").write_text(
        export_cpp(records, fields, plans=True, selected=select(read_listing(db_path)))
    )
    program = build(Path(__file__).with_name("lookups.cpp"), tmp_path, "-lsqlite3")

    shapes = [None, *({"n": n} | mode for n in (*SIZES, 5, 99) for mode in MODES)]
    cases = [(kernel, each, shape) for kernel in KERNELS for each in devices for shape in shapes]
    questions = (
        {"kernel": kernel.name, "device": asdict(each), "driver": "1.0", "shape": shape}
        for kernel, each, shape in cases
    )
    lines = run(program, db_path, input="\n".join(map(json.dumps, questions))).splitlines()
    assert lines[1::3] == lines[2::3]
    for (kernel, reported, shape), line in zip(cases, lines[1::3], strict=True):
        expected = pythons_answers(kernel, shape, device_of(reported, "1.0"), db_path)
        match, mark, *_ = line.split()
        answer = None if match in ("unchecked", "none") else f"{match} {mark}"
        assert answer in expected, (kernel.name, reported.name, shape)
    matches = Counter(line.split()[0] for line in lines[1::3])
    assert min(matches[each] for each in ("exact", "stale", "nearest", "unchecked")) > 20
