import json
import signal
import subprocess
import sys

import pytest
from support import ROOT
from support.onnx_samples import classifier, saved

import tuner


@pytest.fixture
def net(tmp_path):
    return saved(tmp_path, classifier(name="[red]\x1b[2Jfirst"))


def test_a_file_that_is_no_model_gets_one_line(tune, db_path):
    assert "is not an ONNX model" in tune.refusal("model", __file__)
    assert not db_path.exists()


def test_without_onnx_the_extra_is_named(tune, net, tmp_path):
    (tmp_path / "onnx.py").write_text("raise ModuleNotFoundError('No module named onnx')")
    assert "[onnx]" in tune.refusal("model", net, cwd=tmp_path)


def test_listing_tunes_nothing(tune, net, db_path):
    text = tune("model", net, "--list", "--batch", 4, "--plain").stdout
    assert text.startswith("100% of the arithmetic is covered\n")
    assert "    [red]?[2Jfirst\n    convgemm n=4,c=4,h=8,w=8,k=4,r=3,s=3,pad=1\n" in text
    assert text.endswith("left out: 1 Relu, 1 Reshape\n")
    assert not db_path.exists()


@pytest.mark.device
def test_layers_are_tuned_within_one_total(tune, net):
    done = tune.json("model", net, "--trials", 2, "--plain")
    results = done["results"]
    assert [(each["repeats"], each["trials"]["ok"]) for each in results] == [(2, 1), (1, 1)]
    for total in ("time_ms", "default_time_ms"):
        assert done[total] == pytest.approx(sum(each["repeats"] * each[total] for each in results))
    assert all(tuner.lookup(each["kernel"], each["shape"]).match == "exact" for each in results)


@pytest.mark.slow
@pytest.mark.device
def test_bad_options_change_nothing(tune, net, db_path):
    before = net.read_bytes()
    for words, message in (
        (("--dim", "N=0"), "--dim"),
        (("--trials", 1), "cannot cover 3 layers"),
        (("--precision", "int32"), "unknown precision"),
        (("--max-error", 0.5), "looser"),
        (("--write-shapes", net), "another file"),
    ):
        assert message in tune.refusal("model", net, *words)
    assert net.read_bytes() == before
    assert not db_path.exists()


@pytest.mark.slow
@pytest.mark.device
def test_an_interrupted_run_resumes_and_a_finished_one_does_nothing(tune, net, hold):
    hold("alpha")  # only the second layer, a product, has this argument
    words = ["model", str(net), "--trials", "6", "--portable", "--plain"]
    with subprocess.Popen([*tune.command, *words], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("[2/2]"))
        process.send_signal(signal.SIGTERM)
        process.communicate()
    assert process.returncode == 130
    hold(None)
    results = tune.json(*words)["results"]
    assert sum(each["new_trials"] for each in results) < 6
    assert sum(sum(each["trials"].values()) for each in results) == 6
    assert {each["variant"] for each in results} == {"portable"}
    assert [each["new_trials"] for each in tune.json(*words)["results"]] == [0, 0]
    total = next(line for line in tune(*words).stdout.splitlines() if line.startswith("total"))
    assert total.split()[1::5] == ["3", "6"]


@pytest.mark.slow
@pytest.mark.device
def test_layers_with_no_winner_are_named(tune, net):
    done = tune("model", net, "--plain", "--trials", 2, "--max-error", 0, code=1)
    assert done.stdout.count("failed") == 2
    assert done.stderr.splitlines()[-1].count("has an error within 0") == 2


@pytest.mark.slow
@pytest.mark.device
def test_the_benchmark_sums_by_repeats(net, tmp_path):
    output, kept = tmp_path / "result.json", tmp_path / "kept.db"
    words = [net, "--batch=2", "--budget=4s", "--output", output, "--keep-db", kept]
    subprocess.run([sys.executable, "-m", "benchmarks.model", *words], cwd=ROOT, check=True)
    report = json.loads(output.read_text())
    [layer] = report["layers"]
    assert report["all_correct"]
    assert report["sum_ms"]["tuner"] == round(2 * layer["timings"]["tuner"]["time_ms"], 4)
    assert [len(row) for row in report["table"]] == [7] * 3
    assert tuner.lookup("convgemm", layer["shape"], db=kept).match == "exact"


@pytest.mark.slow
@pytest.mark.device
def test_ranges_fit_80_columns_resume_and_reach_the_report(tune, tmp_path):
    net = saved(tmp_path, classifier(name="<b>" + "/block" * 30))
    words = "model", net, "--dim", "N=1..5", "--prepared", "--trials", 6
    lines = tune(*words).stdout.splitlines()
    assert max(map(len, lines)) <= 80
    assert "95% interval" in lines[2] and lines[3].endswith("*")
    assert any(line.startswith("* too little time: 3 of 3 layers") for line in lines)
    shape = "n=1..5,c=4,h=8,w=8,k=4,r=3,s=3,pad=1,prepared=1,activation=relu"
    assert shape in "".join(map(str.strip, lines))
    assert tuner.lookup("convgemm", shape.replace("1..5", "3")).match == "exact"

    tune("merge", tmp_path / "tuning.db", "--db", tmp_path / "merged.db")
    tune("report", "--db", tmp_path / "merged.db", "-o", tmp_path / "r.html")
    view = (tmp_path / "r.html").read_text().partition('<section id="models">')[2]
    view = view.partition("</section>")[0]
    assert "&lt;b&gt;/block" in view and "Total" in view and "no winner" not in view
