"""No command writes over a database, a definition or an input, or makes a file more readable."""

import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest
from support.store_tools import exit_code
from support.stored_samples import make_record, mirror_kernel, store

from tuner.definition.registry import find_kernel
from tuner.files import write_atomically
from tuner.source.includes import written_out

DEFINITION = """
from pathlib import Path
from support import stored_samples

KERNEL = stored_samples.mirror_kernel(Path(__file__).with_name("body.h").read_text())
"""
WRITERS = {
    "json": ["export", "-o"],
    "cpp": ["export", "--format", "cpp", "-o"],
    "t4": ["export", "--format", "t4", "-o"],
    "report": ["report", "-o"],
    "baseline": ["baseline", "-o"],
    "junit": ["check", "baseline.json", "--junit"],
    "worker": ["build-worker", "-o"],
}


@pytest.fixture
def project(tmp_path, db_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mirror.py").write_text(DEFINITION)
    Path("body.h").write_text("kernel void mirror() {}")
    Path("net.onnx").write_bytes(b"weights")
    Path("other.cl").write_text("kernel void other() {}")
    record = make_record(kernel=find_kernel("mirror.py"))
    store(db_path, record, location=str(tmp_path / "mirror.py"))
    store(Path("theirs.db"), record)
    with closing(sqlite3.connect("mail.sqlite")) as connection:
        connection.execute("CREATE TABLE letters (text)")
    Path("soft.json").symlink_to("mirror.py")
    Path("hard.json").hardlink_to("body.h")
    Path("hard.html").hardlink_to("theirs.db")
    assert exit_code("baseline", "-o", "baseline.json") == 0
    return tmp_path


@pytest.mark.parametrize("writer", WRITERS)
def test_a_protected_file_is_refused(project, capsys, writer):
    before = {path: path.read_bytes() for path in project.iterdir() if path.is_file()}
    databases = "tuning.db theirs.db theirs.db-journal theirs.db-wal mail.sqlite hard.html"
    definitions = "mirror.py body.h other.cl net.onnx soft.json hard.json"
    for name in f"{databases} {definitions} data/opencl-tuner/tuning.db".split():
        capsys.readouterr()
        assert exit_code(*WRITERS[writer], name) == 2, name
        [line] = capsys.readouterr().err.splitlines()
        assert name in line and line.endswith("write to another file")
    assert {path: path.read_bytes() for path in project.iterdir() if path.is_file()} == before


def test_a_named_definition_protects_its_sources_without_a_record(project, monkeypatch):
    monkeypatch.delenv("TUNER_DB")
    assert exit_code("export", "mirror.py", "--db", "theirs.db", "-o", "body.h") == 2
    assert Path("body.h").read_text() == "kernel void mirror() {}"


@pytest.mark.parametrize("line", ['#include "common.h"', '#define HEADER "inc/common.h"'])
def test_a_header_is_protected_without_a_definition(tmp_path, db_path, line):
    header = tmp_path / "common.h"
    header.write_text("#define TWO 2")
    store(db_path, make_record(kernel=mirror_kernel(written_out(f"{line}\n", [tmp_path]))))
    assert exit_code("export", "-o", header) == 2 and header.read_text() == "#define TWO 2"
    for _ in range(2):
        assert exit_code("export", "-o", tmp_path / "uncommon.h") == 0


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664, 0o444])
def test_an_earlier_export_is_replaced_and_keeps_its_mode(project, mode):
    for name in ("tuned.h", "records.json"):
        Path(name).write_text("earlier")
        Path(name).chmod(mode)
        assert exit_code("export", "-o", name) == 0
        assert "mirror" in Path(name).read_text()
        assert stat.S_IMODE(Path(name).stat().st_mode) == mode


def test_the_draft_of_a_private_file_is_private(tmp_path):
    def pieces():
        yield "secret"
        modes.extend(stat.S_IMODE(each.stat().st_mode) for each in tmp_path.iterdir())

    modes, umask = [], os.umask(0)
    try:
        (tmp_path / "file").touch(0o600)
        write_atomically(tmp_path / "file", pieces())
    finally:
        os.umask(umask)
    assert modes == [0o600, 0o600]
