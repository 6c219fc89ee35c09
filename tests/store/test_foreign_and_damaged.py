"""Other people's files run no code, and damage is named."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from support import planted
from support.builtin_records import GPU, builtin_record, store_builtin
from support.store_tools import exit_code

import tuner
from tuner.definition.registry import find_kernel
from tuner.devices import icd
from tuner.formats.records import reading
from tuner.locations import own_database_path
from tuner.store.reader import Reader

SHAPE = {"m": 32, "n": 32, "k": 32}


def change(path, sql, *values):
    with closing(sqlite3.connect(path)) as connection, connection:
        assert connection.execute(sql, values).rowcount


@pytest.fixture
def theirs(tmp_path):
    store_builtin(tmp_path / "theirs.db", builtin_record("gemm", SHAPE))
    return tmp_path / "theirs.db"


@pytest.fixture
def trap(tmp_path):
    file = planted.definition_file(tmp_path, planted.source(), (1,))
    file.write_text(f"{file.read_text()}open({str(tmp_path / 'RAN')!r}, 'w').close()\n")
    return file


@pytest.mark.parametrize("column", ["name", "location"])
def test_nothing_in_a_database_runs_a_file(theirs, trap, tmp_path, column):
    change(theirs, "UPDATE kernels SET name = 'twice'")
    change(theirs, f"UPDATE kernels SET {column} = ?", str(trap))
    (tmp_path / "shapes.csv").write_text("m,n,k\n1,1,1\n")
    for words in (
        ["show"],
        ["show", "twice", "--explain"],
        ["export", "--format", "csv"],
        ["export", "--format", "cpp", "--shapes", tmp_path / "shapes.csv"],
        ["prune", "--stale"],
        ["refresh"],
        ["baseline", "-o", tmp_path / "baseline.json"],
    ):
        exit_code(*words, "--db", theirs)
    assert exit_code("merge", theirs) == exit_code("merge", theirs) == exit_code("show") == 0
    assert not (tmp_path / "RAN").exists()


def test_a_file_is_trusted_once_it_is_named_or_in_the_default_database(theirs, trap, monkeypatch):
    change(theirs, "UPDATE kernels SET name = 'twice', fields = '[]', location = ?", str(trap))
    with pytest.raises(tuner.InputError):
        tuner.lookup("twice", {}, db=theirs)
    monkeypatch.setenv("TUNER_DB", str(theirs))
    with pytest.raises(tuner.InputError):
        tuner.lookup("twice", {})
    assert exit_code("show") == 0 and not trap.with_name("RAN").exists()
    own_database_path().parent.mkdir(parents=True)
    shutil.copy(theirs, own_database_path())
    assert tuner.lookup("twice", {}, db=own_database_path()).params == {"P": 1}
    own_database_path().unlink()
    find_kernel(str(trap))
    assert tuner.lookup("twice", {}, db=theirs).params == {"P": 1}


@pytest.mark.parametrize(
    "damage",
    [
        "sources SET text = text || 'x'",
        "records SET plan = replace(plan, '-D', '-U')",
        "records SET plan = '#' || plan",
        "records SET params = '[1]'",
        "records SET samples_ms = '[1,'",
        "records SET time_ms = 'fast'",
        "records SET driver = CAST(x'ff' AS TEXT)",
        "devices SET description = replace(description, '\"name', '\"nbme')",
        "kernels SET fields = '[{}]'",
        "problems SET shape = '{'",
    ],
)
def test_a_damaged_cell_is_named_and_spreads_nowhere(theirs, db_path, capsys, damage):
    change(theirs, f"UPDATE {damage}")
    assert exit_code("export", "--db", theirs) == exit_code("merge", theirs) == 2
    printed = capsys.readouterr()
    assert (
        not printed.out and ["damaged" in line for line in printed.err.splitlines()] == [True] * 2
    )
    with Reader(db_path) as reader:
        assert not reader.records()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux")
def test_a_full_stdout_is_one_line(tune, theirs):
    tune.command = ("sh", "-c", 'exec "$@" > /dev/full', "sh", *tune.command)
    assert "No space left" in tune.refusal("export", "--db", theirs)


def test_the_vendor_folder_is_repaired(tmp_path):
    (tmp_path / "one.icd").write_text("")
    (tmp_path / "stray.icd").write_text("gone.so")
    icd._fill(tmp_path, {"one.icd": b"one.so"})
    assert {file.name: file.read_text() for file in tmp_path.glob("*.icd")} == {"one.icd": "one.so"}


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: gzip.compress(text.encode()),
        lambda text: json.dumps(json.loads(text), sort_keys=True).encode("utf-16"),
    ],
)
def test_a_large_export_is_imported_piece_by_piece(tmp_path, db_path, monkeypatch, capsys, saved):
    record = builtin_record("gemm", SHAPE, GPU)
    keys = [replace(record.key, shape=SHAPE | {"m": m}) for m in range(1, 9)]
    store_builtin(db_path, *(replace(record, key=key) for key in keys))
    exit_code("export")
    text, file, copy = capsys.readouterr().out, tmp_path / "large.json", tmp_path / "copy.db"
    monkeypatch.setattr(reading, "_LARGE_BYTES", 4000)
    monkeypatch.setattr(reading, "_CHUNK", 100)
    file.write_bytes(saved(text.replace('"flops"', '"flips"', 7).replace('"flips"', '"flops"', 6)))
    assert exit_code("import", file, "--db", copy) == 2 and "records[6]" in capsys.readouterr().err
    file.write_bytes(saved(text)[:-40])
    assert exit_code("import", file, "--db", copy) == 2 and not copy.exists()
    file.write_bytes(saved(text))
    assert reading.large_document(file) and exit_code("import", file, "--db", copy) == 0
    with Reader(copy) as reader:
        assert [each.key.shape for each in reader.records()] == [key.shape for key in keys]
    monkeypatch.setattr(reading, "MAX_EXPORT_BYTES", 5000)
    assert exit_code("import", file) == 2 and "over the limit" in capsys.readouterr().err


def test_other_tuners_repeated_entries_and_names_for_the_time(tmp_path, capsys):
    entries = ",".join(f'"{b}": {{"block": {b}, "time": {t}}}' for b, t in [(8, 1), (4, 2), (8, 3)])
    (tmp_path / "cache.json").write_text(
        f'{{"tune_params_keys": ["block"], "cache": {{{entries}}}}}'
    )
    measured = [
        {"name": "build", "value": 9, "unit": "s"},
        {"name": "run", "value": 500, "unit": "us"},
    ]
    result = {"configuration": {"block": 8}, "invalidity": "correct", "objectives": ["run"]}
    (tmp_path / "t4.json").write_text(
        json.dumps({"results": [result | {"measurements": measured}]})
    )
    assert exit_code("import", tmp_path / "cache.json", tmp_path / "t4.json", "--json") == 0
    files = json.loads(capsys.readouterr().out)["files"]
    assert [each["results"][0]["time_ms"] for each in files] == [1, 0.5]
