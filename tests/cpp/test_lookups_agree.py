"""One table of cases for Python, an exported header and the C++ database reader."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from support.cpp_tools import build, need, run
from support.store_tools import NEEDING_A_WRITE, read_only_copy
from support.stored_samples import DEVICE, make_record, mirror_kernel, store

from tuner import lookup
from tuner.definition import Plan
from tuner.devices import identity
from tuner.devices.identity import Reported, identify
from tuner.formats.cpp.header import export_cpp
from tuner.store.file import SCHEMA_VERSION
from tuner.store.reader import Reader
from tuner.store.records import Variant

KERNEL = mirror_kernel(any_shape=True)
PLAIN, SHARING = Reported("Acme", "Rocket 9"), Reported("Acme", "Rocket 10")
DEMANDING, BOTH = Reported("Acme", "Rocket 11"), Reported("Acme", "Rocket 12")
COLD = Reported("Acme", "Rocket 13")
NAMES = [
    "AMD FX(tm)-8350 Eight-Core Processor           ",
    "Intel(R) Core(TM) i7 CPU         920  @ 2.67GHz",
    "cpu-penryn-Intel(R) Core(TM)2 Duo CPU     T6670  @",
    "pthread-Intel(R) Core(TM) i5-4590S CPU @ 3.00GHz",
    "AMD Radeon RX 6700 XT (navi22, LLVM 15.0.6, DRM 3.48, 5.19.0-43-generic)",
    "AMD PITCAIRN (DRM 2.46.0 / 4.8.0-sabayon, LLVM 4.0.1)",
    "AMD Instinct MI50/MI60",
    "gfx90a:sramecc+:xnack-",
    "Intel(R) UHD Graphics 620 [0x3ea0]",
    "Mali-G610 MC6 r0p0",
    "Mali-G52 r1p0x [0xzz]",
    "cpu",
    "Mali-T628\0\0",
    'Radeon™ "Pro" 🚀',
    "*/ ??/ {{ x }} \\ | '; DROP TABLE records",
    *identity.AMD_CODE_NAMES,
]
AWKWARD = [
    *(Reported(f"Maker {index}", name) for index, name in enumerate(NAMES)),
    *(Reported(f"{part.upper()} Inc.", part) for part in identity._VENDORS),
    *(Reported("Acme", part, f"The {part.title()}") for part in identity._IMPLEMENTATIONS),
    Reported("QUALCOMM", "QUALCOMM Adreno(TM)", versions="OpenCL C 2.0 Adreno(TM) 640"),
    Reported("QUALCOMM", "QUALCOMM Adreno(TM)", versions="OpenCL C 3.0 Adreno(TM) 730"),
    Reported("AMD", "gfx1031", board_name=" Radeon  RX "),
    Reported("NVIDIA", "H100", compute_capability="9.0"),
    Reported("Intel", "Xeon", cpuid=0xA00F11),
]
# The device, its driver, the shape; then the match and the parameter that all three must give.
CASES = [
    (PLAIN, "1.0", {"n": 8}, "exact", 1),
    (PLAIN, "1.0", {"N": 8.0, "pad": 0, "mode": "plain"}, "exact", 1),
    (PLAIN, "2.0", {"n": 8}, "stale", 1),
    (PLAIN, "1.0", {"n": 8, "pad": 1}, "exact", 2),
    (PLAIN, "1.0", {"pad_w": 1, "pad_h": 1, "n": 8}, "exact", 2),
    (PLAIN, "1.0", {"n": 8, "pad": 1, "pad_h": 0}, "exact", 0),
    (PLAIN, "1.0", {"n": 16, "mode": "Fancy"}, "exact", 3),
    (PLAIN, "1.0", None, "nearest", 3),
    (PLAIN, "2.0", None, "stale", 3),
    (SHARING, "1.0", {"n": 8}, "exact", 1),
    (SHARING, "1.0", None, "exact", 2),
    (SHARING, "2.0", None, "stale", 2),
    (DEMANDING, "1.0", {"n": 8}, "exact", 2),
    (DEMANDING, "1.0", None, "exact", 0),
    (BOTH, "1.0", {"n": 8}, "exact", 1),
    (BOTH, "1.0", None, "nearest", 1),
    *((each, "1.0", {"n": 8}, "exact", index % 3) for index, each in enumerate(AWKWARD)),
]


def device_of(reported, driver="1.0"):
    return replace(DEVICE, **identify(reported), driver=driver)


def variant(name, mark, reported, time_ms):
    record = make_record(mark, device_of(reported), time_ms)
    return replace(record, key=replace(record.key, variant=Variant.parse(name)))


HOPPER = Reported("NVIDIA", "H200", "NVIDIA CUDA", compute_capability="9.0")


def with_ptx_target(record):
    plan = Plan([replace(step, options=("-DPTX_TARGET=sm_90a",)) for step in record.plan.steps])
    return replace(record, plan=plan, plan_hash=plan.hash)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    need("g++")
    if not Path("/usr/include/sqlite3.h").exists():
        pytest.skip("needs SQLite's headers")
    folder = tmp_path_factory.mktemp("lookups")
    plain, sharing = device_of(PLAIN), device_of(SHARING)
    shared = make_record(2, sharing)
    store(
        folder / "t.db",
        make_record(1, plain),
        make_record(2, plain, pad=1),
        make_record(0, plain, pad_w=1),
        make_record(3, plain, n=16, mode="fancy"),
        make_record(1, sharing),
        make_record(0, sharing, n=32),
        replace(shared, key=replace(shared.key, variant=Variant.parse("shared"))),
        variant("max_error=1e-06", 1, DEMANDING, 0.9),
        variant("portable", 2, DEMANDING, 0.7),
        variant("shared,portable", 0, DEMANDING, 0.1),
        variant("", 1, BOTH, 0.5),
        variant("portable", 2, BOTH, 0.7),
        variant("cold", 0, BOTH, 0.1),
        variant("cold", 0, DEMANDING, 0.1),
        variant("cold", 1, COLD, 0.5),
        variant("cold,portable", 2, COLD, 0.1),
        with_ptx_target(variant("", 1, HOPPER, 0.1)),
        with_ptx_target(make_record(1, device_of(HOPPER), n=64)),
        variant("portable", 2, HOPPER, 0.7),
        *(make_record(index % 3, device_of(each)) for index, each in enumerate(AWKWARD)),
    )
    with Reader(folder / "t.db") as reader:
        records = reader.records()
    header = export_cpp([(each, False) for each in records], {"mirror": KERNEL.fields}, plans=True)
    (folder / "tuned.hpp").write_text(header)
    build(Path(__file__).with_name("lookups.cpp"), folder, "-lsqlite3")
    return folder


def ask(folder, *questions, db=None):
    """For each: the device's key, the header's answer and the database's."""
    lines = "".join(
        json.dumps(
            {"kernel": "mirror", "device": asdict(reported), "driver": driver, "shape": shape}
        )
        + "\n"
        for reported, driver, shape, *_ in questions
    )
    answers = run(folder / "main", db or folder / "t.db", input=lines).splitlines()
    return [answers[at : at + 3] for at in range(0, len(answers), 3)]


def test_python_and_both_cpp_lookups_agree(folder):
    for case, answers in zip(CASES, ask(folder, *CASES), strict=True):
        reported, driver, shape, match, mark = case
        device = device_of(reported, driver)
        choice = lookup(KERNEL, shape, device=device, db=folder / "t.db")
        assert (choice.match, choice.params) == (match, {"MARK": mark}), case
        expected = f"{match} {mark} {' '.join(choice.plan.steps[0].options) if shape else '-'}"
        assert answers == [device.key, expected, expected], case


@pytest.mark.parametrize(
    ("driver", "shape", "expected"),
    [
        ("555.42.02", {"n": 8}, "stale 1 -DPTX_TARGET=sm_90a"),
        ("550.54.15", {"n": 8}, "stale 2 -DMARK=2 -DN=8"),
        ("550.54.15", {"n": 64}, "unchecked 2 -"),
        ("550.54.15", None, "stale 2 -"),
    ],
)
def test_an_old_nvidia_driver_gets_the_next_record(folder, driver, shape, expected):
    [(_, header, database)] = ask(folder, (HOPPER, driver, shape))
    assert header == database == expected


def test_a_cold_record_answers_only_where_no_warm_one_does(folder):
    [(_, header, database)] = ask(folder, (COLD, "1.0", {"n": 8}))
    assert header == database and header.startswith("nearest 2 ")

    def found(reported, **cache):
        choice = lookup(KERNEL, {"n": 8}, device=device_of(reported), db=folder / "t.db", **cache)
        return choice.match, choice.record.key.variant.text

    assert [found(BOTH), found(BOTH, cache="cold")] == [("exact", ""), ("exact", "cold")]
    assert [found(COLD)[0], found(PLAIN, cache="Cold")] == ["nearest", ("nearest", "")]


@pytest.mark.parametrize(
    ("reported", "shape", "from_header", "from_database"),
    [
        (PLAIN, {"n": 9}, "unchecked 3 -", "unchecked 3 -"),
        (SHARING, {"n": 9}, "unchecked 2 -", "unchecked 2 -"),
        (Reported("Acme", "Unheard of"), {"n": 8}, "none -1 -", "none -1 -"),
        (PLAIN, {"n": 8, "typo": 1}, "none -1 -", "unknown field: typo"),
        (PLAIN, {"pad": 1}, "none -1 -", "lacks a field: n"),
        (PLAIN, {"n": 8, "N": 9}, "none -1 -", "twice: N"),
        (PLAIN, {"n": 8.5}, "none -1 -", "does not take: n"),
        (PLAIN, {"n": 0}, "none -1 -", "does not take: n"),
        (PLAIN, {"n": 8, "mode": "odd"}, "none -1 -", "does not take: mode"),
    ],
)
def test_other_shapes_get_no_plan(folder, reported, shape, from_header, from_database):
    [(_, header, database)] = ask(folder, (reported, "1.0", shape))
    assert header == from_header and database.endswith(from_database)


def changed(folder, path, sql):
    shutil.copy(folder / "t.db", path)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(sql)
    return path


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (
            f"PRAGMA user_version = {SCHEMA_VERSION + 1}",
            f"has schema {SCHEMA_VERSION + 1}, and these headers read up to {SCHEMA_VERSION}",
        ),
        ("PRAGMA application_id = 7", "another program's"),
        (lambda data: data[:-100], "truncated"),
        (lambda data: data[:8192], "truncated"),
        (lambda data: b"m,n,k\n" * 50, "not a tuning database"),
        (lambda data: b"", "is empty"),
    ],
)
def test_an_unusable_file_is_refused_in_one_line_and_left_alone(folder, db_path, damage, words):
    if isinstance(damage, str):
        changed(folder, db_path, damage)
    else:
        db_path.write_bytes(damage((folder / "t.db").read_bytes()))
    before = db_path.read_bytes()
    [line] = run(folder / "main", db_path, code=1, input="").splitlines()
    assert words in line and str(db_path) in line and db_path.read_bytes() == before


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("DELETE FROM sources", "damaged"),
        ("UPDATE records SET plan = substr(plan, 1, 40)", "damaged"),
        ("UPDATE records SET params = replace(params, '1', '2')", "damaged"),
        ("UPDATE records SET plan = replace(plan, '-DN=8', '-DN=9')", "damaged"),
        (
            "UPDATE records SET plan = json_set(plan, '$.version', 3), checksum = NULL",
            "newer opencl-tuner",
        ),
    ],
)
def test_an_unusable_record_is_an_error(folder, db_path, sql, words):
    [(_, _, answer)] = ask(folder, CASES[0], db=changed(folder, db_path, sql))
    assert words in answer


def test_a_missing_file_is_not_created_and_a_lock_ends_in_an_error(folder, db_path):
    assert "cannot be opened" in run(folder / "main", db_path, code=1, input="")
    assert not db_path.exists()
    with closing(sqlite3.connect(changed(folder, db_path, ""))) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        assert "locked" in run(folder / "main", db_path, code=1, input="")


@pytest.mark.parametrize(("sql", "words"), NEEDING_A_WRITE)
def test_a_file_that_must_be_written_to_be_read_says_why(folder, db_path, sql, words):
    user = None if os.getuid() else 65534  # permissions do not bind root
    folder.chmod(0o755)
    with read_only_copy(changed(folder, db_path, ""), sql) as copy:
        assert words in run("./main", copy, code=1, input="", cwd=folder, user=user)
