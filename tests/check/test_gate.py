import json
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from support import planted
from support.command import Tune
from support.planted import SPIN, definition_file, source

from tuner.check import gate, results
from tuner.check.baseline import read_baseline, snapshot_of, write_baseline
from tuner.check.results import exit_code
from tuner.definition import Plan
from tuner.definition.registry import find_kernel
from tuner.devices.discovery import select_device
from tuner.measure.opencl import OpenCLBackend
from tuner.measure.workers import Limits
from tuner.store.measurements import read_checks
from tuner.store.reader import Reader, StoredKernel

pytestmark = pytest.mark.device
TERMS = gate.Terms(seconds=600)  # the verdicts come long before


def rewrite(folder, fault="", delay="2000", values=(2,)):
    return definition_file(folder, source(fault, delay), values)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder, tune = tmp_path_factory.mktemp("original"), Tune()
    tune(rewrite(folder), "--db", folder / "tuned.db")
    tune("baseline", "-o", folder / "ci" / "baseline.json", "--db", folder / "tuned.db")
    return folder


@pytest.fixture
def project(original, tmp_path):
    """A clone in another place."""
    return shutil.copytree(original, tmp_path / "clone")


@pytest.fixture(scope="module")
def backend():
    device = select_device()
    with OpenCLBackend(device.description, device.twin, Limits(run=3, build=60)) as opened:
        yield opened


def result_of(project, backend, terms=TERMS, change=lambda record: record, database=None):
    baseline = read_baseline(project / "ci" / "baseline.json")
    baseline = replace(baseline, records=[change(record) for record in baseline.records])
    [result] = gate.check(baseline, backend, terms, database)
    return result


def on_device(**changes):
    return lambda r: replace(r, key=replace(r.key, device=replace(r.key.device, **changes)))


@pytest.mark.parametrize(
    ("edit", "verdict", "reason"),
    [
        ({}, "ok", ""),
        ({"delay": "6000"}, "slower", ""),
        ({"delay": "500"}, "faster", ""),
        ({"fault": "value += 1;"}, "wrong", "values of y are wrong"),
        ({"fault": "nonsense;"}, "wrong", "build_error"),
        ({"fault": SPIN}, "wrong", "timeout"),
        ({"values": (5,)}, "changed", "vanished"),
    ],
)
def test_verdicts(project, backend, edit, verdict, reason):
    rewrite(project, **edit)
    result = result_of(project, backend)
    assert (result.verdict, result.name) == (verdict, "twice fp32")
    assert reason in result.reason
    assert exit_code([result]) == {"slower": 1, "wrong": 1, "changed": 3}.get(verdict, 0)
    assert verdict in ("wrong", "changed") or result.times.rounds >= 24


def test_a_definition_that_is_gone_fails(project, backend):
    (project / "twice.py").unlink()
    assert result_of(project, backend).verdict == "wrong"


@pytest.mark.slow
def test_another_runner_can_judge_but_not_by_the_stored_time(project, backend):
    elsewhere = on_device(name="another CPU")
    result = result_of(project, backend, change=elsewhere)
    assert (result.verdict, result.to_json()["stored_time_ms"]) == ("ok", None)
    absolute = result_of(project, backend, replace(TERMS, absolute=0.5), elsewhere)
    assert exit_code([absolute]) == 3


def test_a_snapshot_that_needs_what_the_device_lacks_is_inconclusive(project, backend):
    result = result_of(
        project, backend, change=lambda r: replace(r, plan=Plan(r.plan.steps, ["warp"]))
    )
    assert (result.verdict, exit_code([result])) == ("inconclusive", 3)
    assert "lacks warp" in result.reason


@pytest.mark.slow
def test_a_new_driver_is_mentioned_and_absolute_gates_on_the_stored_time(project, backend):
    def once_faster(record):
        return on_device(driver="0.9")(replace(record, time_ms=record.time_ms / 20))

    result = result_of(project, backend, change=once_faster)
    assert result.verdict == "ok"
    assert "a retune is due" in results.remarks([result])[0]
    assert result_of(project, backend, replace(TERMS, absolute=1), once_faster).verdict == "slower"


@pytest.mark.slow
def test_todays_parameters_come_from_the_database(project, backend):
    def of_p_3(record):
        return replace(record, params={"P": 3})

    rewrite(project, delay="P == 3 ? 9000 : 2000", values=(2, 3))
    assert result_of(project, backend, change=of_p_3).verdict == "slower"
    assert result_of(project, backend, change=of_p_3, database=project / "tuned.db").verdict == "ok"
    assert "no such record" in result_of(project, backend, database=project / "other.db").reason


@pytest.mark.slow
def test_the_command_reports_stores_and_accepts(project, tune):
    file, database = project / "ci" / "baseline.json", project / "tuned.db"
    reports = ["--junit", project / "junit.xml", "--markdown", project / "table.md"]
    rewrite(project, delay="8000")
    [result] = tune.json("check", file, "--db", database, *reports, code=1)["results"]
    assert result["verdict"] == "slower" and result["ratio_ci"][0] > 1.05
    assert ElementTree.parse(project / "junit.xml").find(".//failure").get("type") == "slower"
    assert "| twice fp32 | **slower** |" in (project / "table.md").read_text()
    with Reader(database) as reader:
        assert [check.verdict for check in read_checks(reader)] == ["slower"]
    tune("check", file, "--update")
    [accepted] = read_baseline(file).records
    assert "8000" in accepted.plan.steps[0].source
    assert json.loads(file.read_text())["definitions"] == {"twice": "../twice.py"}

    before = file.read_bytes()
    rewrite(project, "value = 0;")
    assert "twice fp32: today's kernel" in tune("check", file, "--update", code=1).stdout
    assert file.read_bytes() == before


def test_names_stay_text_in_the_reports(project, backend):
    result = replace(result_of(project, backend), verdict="wrong", reason="a|b <i>\x01")
    result = replace(result, device=replace(backend.device, name='<script>"|'))
    root = ElementTree.fromstring(results.junit([result]))
    assert '<script>"|' in root[0].get("name")
    assert r"a\|b \<i\>" in results.markdown([result], 0.05)


def test_bad_input_is_refused(project, tune):
    file = project / "ci" / "baseline.json"
    assert "no baseline" in tune.refusal(
        "check", planted.ROOT / "results" / "ablation-amd-epyc.json"
    )
    assert "percentage" in tune.refusal("check", file, "--threshold", "-5")
    assert "another file" in tune.refusal("check", file, "--junit", file)
    assert "tune first" in tune.refusal("baseline", "-o", project / "empty.json")


def test_kernels_that_cannot_be_checked_are_left_out_with_the_reason(project):
    baseline = read_baseline(project / "ci" / "baseline.json")
    [record] = baseline.records
    name = record.key.kernel
    files = {"gone": "", "theirs": "theirs.py"}
    files[name] = str(baseline.files[name].resolve())
    find_kernel(files[name])
    records = [replace(record, key=replace(record.key, kernel=each)) for each in files]
    kept, reasons = snapshot_of(records, {n: StoredKernel((), file) for n, file in files.items()})
    assert kept.records == [record]
    assert "gone" in reasons[0] and "not named" in reasons[1]


def test_a_baseline_is_written_the_same_each_time(project):
    file = project / "ci" / "baseline.json"
    before = file.read_bytes()
    write_baseline(file, read_baseline(file))
    assert file.read_bytes() == before
