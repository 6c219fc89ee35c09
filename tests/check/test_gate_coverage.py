"""The gate checks all of a range, names what it does not check, and loses no record."""

import json
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from support.command import Tune

from tuner.check import gate, history
from tuner.check.baseline import read_baseline, refuse_broken
from tuner.check.coverage import unchecked_shapes
from tuner.errors import InputError

pytestmark = pytest.mark.device
SOURCE = """
kernel void twice(global const float* x, global float* y, int n) {
  const int i = get_global_id(0);
  if (i < n) y[i] = 2 * x[i];
}"""
DEFINITION = """
from pathlib import Path
from tuner.definition import *

def plan(c, s, d):
    source = Path(__file__).with_name("twice.cl").read_text()
    args = [Buffer("x"), Buffer("y"), Constant("int32", [s.n])]
    return Plan([Step(source, "twice", args, [s.n], [c.GROUP])])

KERNEL = Kernel(
    name="twice",
    algorithms=[Algorithm([Parameter("GROUP", [32])], plan)],
    arrays=lambda s: {"x": Array([s.n], s.dtype), "y": Array([s.n], s.dtype, "output")},
    reference=lambda s, inputs: {"y": 2 * inputs["x"]},
    fields=[Field("n")],
    default_shapes=lambda d: [{"n": "1..64"}],
    run_time_sizes=["n"],
)
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder, tune = tmp_path_factory.mktemp("original"), Tune()
    (folder / "twice.py").write_text(DEFINITION)
    (folder / "twice.cl").write_text(SOURCE)
    tune(folder / "twice.py", "--trials", 1, "--db", folder / "tuned.db")
    tune("baseline", "-o", folder / "baseline.json", "--db", folder / "tuned.db")
    return folder


@pytest.fixture
def project(original, tmp_path):
    return shutil.copytree(original, tmp_path / "my clone")


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def results_of(baseline, backend):
    return list(gate.check(baseline, backend, gate.Terms(threshold=3)))


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [
        ("twice.cl", "i < n", "i < n - (n % 32 == 22)", "at n=22, today's kernel ended as wrong"),
        ("twice.py", "[s.n])]", "[s.n if s.n % 4 == 0 else 0])]", "no longer takes n=1"),
    ],
)
def test_a_fault_inside_a_range_is_never_accepted(project, backend, file, old, new, reason):
    edit(project / file, old, new)
    [result] = results_of(read_baseline(project / "baseline.json"), backend)
    assert (result.verdict, result.can_accept) == ("wrong", False) and reason in result.reason


@pytest.mark.parametrize(
    ("listed", "unchecked"),
    [
        ('{"n": 7}, {"n": "20..90"}, {"n": 128}', []),
        ('{"n": 129}, {"n": "100..200"}', ["n=129", "n=100..200"]),
        ('{"n": -1}', ["n=-1"]),
    ],
)
def test_shapes_that_no_part_holds_are_named(project, backend, listed, unchecked):
    edit(project / "twice.py", '{"n": "1..64"}', listed)
    baseline = read_baseline(project / "baseline.json")
    [part] = baseline.records
    next_part = replace(part, key=replace(part.key, shape={"n": "65..128"}))
    found = unchecked_shapes(replace(baseline, records=[part, next_part]), backend.device)
    assert [each.name for each in found] == [f"twice fp32 {shape}" for shape in unchecked]


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: edit(folder / "twice.py", "import Path", "import Path, absent"),
        lambda folder: edit(folder / "twice.py", "def plan(", "def plan"),
        lambda folder: edit(folder / "twice.py", 'name="twice"', 'name="other"'),
        lambda folder: edit(folder / "twice.py", "c.GROUP", "undefined"),
        lambda folder: edit(folder / "twice.py", '"x": Array', '"x": Arrow'),
        lambda folder: (folder / "twice.py").unlink(),
        lambda folder: (folder / "twice.cl").unlink(),
    ],
)
def test_a_definition_that_fails_costs_no_record_and_shows_no_path(project, backend, damage):
    damage(project)
    baseline = read_baseline(project / "baseline.json")
    with pytest.raises(InputError, match="not updated"):
        refuse_broken(baseline, backend.device, None)
    [result] = results_of(baseline, backend)
    assert result.verdict == "wrong" and "twice" in result.reason
    assert "clone" not in result.reason and "/" not in result.reason
    assert history.updated(baseline, [result]).records == baseline.records


def test_an_update_never_empties_a_baseline(project, backend):
    edit(project / "twice.py", "[32]", "[64]")
    baseline = read_baseline(project / "baseline.json")
    with pytest.raises(InputError, match="no record would be left"):
        history.updated(baseline, results_of(baseline, backend))


@pytest.mark.slow
def test_every_report_names_an_unchecked_shape(project, tune):
    edit(project / "twice.py", '{"n": "1..64"}', '{"n": 99}')
    reports = "--junit", project / "junit.xml", "--markdown", project / "table.md"
    found = tune.json("check", project / "baseline.json", "--threshold", "300%", *reports)
    assert found["unchecked"] == [{"kernel": "twice", "precision": "fp32", "shape": {"n": 99}}]
    assert "twice fp32 n=99: unchecked" in (project / "table.md").read_text()
    skipped = ElementTree.parse(project / "junit.xml").find(".//testcase[skipped]")
    assert skipped.get("name") == "twice fp32 n=99"


@pytest.mark.slow
def test_no_command_writes_over_what_it_should_keep(project, tune):
    file, database = project / "baseline.json", project / "tuned.db"
    before = {path: path.read_bytes() for path in (file, *project.glob("twice.*"))}
    for target in (database, project / "twice.cl", project / "twice.py"):
        assert "another file" in tune.refusal("check", file, "--markdown", target)
    assert "another file" in tune.refusal("check", file, "--junit", "r", "--markdown", "r")
    assert before == {path: path.read_bytes() for path in before}

    tune(project / "twice.py", "--shape", "n=8", "--trials", 1, "--db", project / "other.db")
    assert "no such record" in tune.refusal("check", file, "--update", "--db", project / "other.db")
    tune("transpose_pad", "--shape", "rows=8,cols=8", "--trials", 1, "--db", project / "other.db")
    edit(project / "twice.py", "import Path", "import Path, absent")
    assert "would lose" in tune.refusal("baseline", "-o", file, "--db", project / "other.db")
    assert file.read_bytes() == before[file]
    assert json.loads(before[file])["definitions"] == {"twice": "twice.py"}
