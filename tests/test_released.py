"""What the first release stored, shipped and built keeps working with today's code."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.cpp_tools import INCLUDE, need, run

ROOT = Path(__file__).resolve().parents[1]
RELEASE = "ad6a64a"
SHAPE = "m=33,n=20,k=17"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Its tree, with the database, export and baseline that its own command wrote there."""
    tree = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout has no history")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=tree, check=True)
    environment = os.environ | {
        "TUNER_DB": str(tree / "old.db"),
        "TUNER_CACHE": str(tree / "cache"),
    }
    for command in (
        "new blur",
        "blur.py --shape n=20000 --trials 2",
        f"gemm --shape {SHAPE} --trials 1 --cold",
        "export -o old.json",
        "baseline -o baseline.json",
    ):
        run(sys.executable, "-m", "tuner", *command.split(), cwd=tree, env=environment)
    return tree


def test_its_database_export_and_baseline_open_and_run(release, tune, db_path):
    db_path.write_bytes((release / "old.db").read_bytes())
    [blur] = tune.json("show", "blur")["results"]
    assert not blur["stale"]
    tune("export", "-o", release / "new.json")
    old, new = (json.loads((release / name).read_bytes()) for name in ("old.json", "new.json"))
    assert all(record.pop("checksum") for record in new["records"]) and new == old
    assert tune.json("import", release / "old.json")["records_kept"] == 2
    [again] = tune.json(release / "blur.py", "--shape", "n=20000", "--trials", 2)["results"]
    assert again["new_trials"] == 0
    checked = tune.json("check", release / "baseline.json", "--threshold", "300%")["results"]
    assert [each["verdict"] for each in checked] == ["ok", "ok"]


@pytest.mark.parametrize("example", ["reduction", "stencil", "upstream_styles"])
def test_its_python_examples_run(release, example):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    run(sys.executable, release / f"examples/python/{example}.py", cwd=ROOT, env=environment)


@pytest.mark.parametrize("headers", ["released", "today's"])
def test_its_cpp_example_reads_todays_database(release, tune, db_path, tmp_path, headers):
    need("g++")
    tune("gemm", "--shape", SHAPE, "--trials", 1)
    include = release / "cpp/include" if headers == "released" else INCLUDE
    source, program = release / "examples/database/main.cpp", tmp_path / "main"
    run("g++", "-std=c++17", "-I", include, source, "-lOpenCL", "-lsqlite3", "-o", program)
    assert "match: exact" in run(program, db_path, 33, 20, 17)
    tune("gemm", "--shape", "m=1..64,n=20,k=17", "--trials", 2)
    if headers == "released":  # it misses the range, though that has the largest shape
        assert "match: unchecked" in run(program, db_path, 41, 20, 17, code=1)
    else:
        assert "match: exact" in run(program, db_path, 41, 20, 17)


def test_its_worker_is_refused_with_the_advice_to_rebuild(release, tune, db_path):
    old_worker = f"env PYTHONPATH={release} {sys.executable} -P -m tuner.measure.worker"
    line = tune.refusal("gemm", "--via", old_worker)
    assert "version 1" in line and "rebuild it with: tune build-worker" in line
    assert not db_path.exists()
