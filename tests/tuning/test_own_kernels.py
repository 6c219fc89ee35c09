import re
import runpy
import sqlite3
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support import ROOT
from support.planted import X, source, statuses, tune_text

import tuner
from tuner.definition import from_source
from tuner.devices.discovery import select_device

pytestmark = pytest.mark.device
EXAMPLES = ROOT / "examples" / "python"


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def test_a_stencil_tunes_at_three_sizes_and_is_found_by_name():
    stencil = example("stencil")
    # BUG=1 writes the last column, which is border.
    text = stencil["SOURCE"].replace("x >= size.x - 1", "x >= size.x - 1 + BUG")
    setup = stencil["SETUP"] | {"params": {"GROUP": [16], "ROWS": [4], "BUG": [1, 0]}}
    results = tuner.tune_source(text, "smooth", name="blur", default={"BUG": 0}, **setup)
    assert len(results) == 3
    for shape, result in zip(setup["shapes"], results, strict=True):
        assert {t.params["BUG"]: t.status for t in result.trials} == {0: "ok", 1: "wrong"}
        found = tuner.lookup("blur", shape, source=text)
        assert (found.match, found.params) == ("exact", result.params)

    shape, device = setup["shapes"][0], select_device().description
    assert tuner.lookup("blur", shape, source=text + "// a note").match == "exact"
    assert tuner.lookup("blur", shape, source=text.replace("0.2f", "0.25f")).match == "stale"
    assert tuner.lookup("blur", shape, device=replace(device, driver="next")).match == "stale"
    for code, match in ((text, "exact"), (text.replace("0.2f", "0.25f"), "stale")):
        assert tuner.lookup(from_source(code, "smooth", name="blur", **setup), shape).match == match
    other = tuner.lookup("blur", {"width": 38, "height": 19})
    assert (other.match, other.params["BUG"], other.record) == ("default", 0, None)


@pytest.mark.slow
def test_other_processes_know_a_named_kernel_and_the_gate_asks_for_a_file(tmp_path, tune):
    best = tune_text(source(delay="0"), (1,), name="mine", shapes=[{"n": 256}])[0]
    [shown] = tune.json("show", "mine", "--shape", "n=256")["results"]
    assert (shown["match"], shown["params"]) == ("exact", best.params)
    assert [each["stale"] for each in tune.json("show")["results"]] == [False]
    tune("export", "mine", "-o", tmp_path / "mine.json")
    tune("import", tmp_path / "mine.json", "--db", tmp_path / "other.db")
    assert tuner.lookup("mine", {"n": 256}, db=tmp_path / "other.db").match == "exact"
    assert "definition file" in tune.refusal("baseline", "-o", tmp_path / "baseline.json")


def test_a_reduction_is_checked_by_the_sum_of_its_partials():
    reduction = example("reduction")
    text = reduction["SOURCE"].replace("step > 0", "step > (GROUP == 64)")
    setup = reduction["SETUP"] | {"params": {"GROUP": [32, 64], "PER_ITEM": [4, 16]}}
    [best] = tuner.tune_source(text, "sum", **setup)
    outcomes = sorted((t.params["GROUP"], t.status) for t in best.trials)
    assert outcomes == [(32, "ok"), (32, "ok"), (64, "wrong"), (64, "wrong")]


def test_images_are_filled_and_checked():
    setup = example("upstream_styles")["IMAGES"]
    text = setup["source"].read_text().replace("out)) return", "out) - (GROUP == 32)) return")
    best = tuner.tune_source(**setup | {"source": text})
    assert {t.params["GROUP"]: t.status for t in best.trials} == {8: "ok", 32: "wrong"}


def test_a_compiler_message_has_the_users_own_file_and_line(tmp_path):
    setup = example("upstream_styles")["RAW_STRINGS"]
    types, flip = setup["source"]
    broken = tmp_path / "flip.opencl"
    broken.write_bytes(flip.read_bytes().replace(b"= x[i]", b"= z[i]").replace(b"\n", b"\r\n"))
    with pytest.raises(tuner.TunerError, match=r"2 of 2 .*flip\.opencl:9:.*'z'"):
        tuner.tune_source(**setup | {"source": [types, broken]})


@pytest.mark.slow
def test_a_corrected_reference_overturns_the_stored_verdicts(db_path):
    text = source("value += 1;", delay="0")
    first = tune_text(text, (1, 2), name="mine", expected={1: 2 * X + 1})
    assert statuses(first) == {1: "wrong", 2: "ok"}
    assert tune_text(text, (1, 2), name="mine", expected={1: 2 * X + 1}).new_trials == 0
    assert statuses(tune_text(text, (1, 2), name="mine")) == {1: "ok", 2: "wrong"}
    assert tuner.lookup("mine").params == {"P": 1}


@pytest.mark.slow
def test_a_winner_that_no_longer_passes_is_removed_and_a_looser_check_retries(db_path):
    text = source("value *= 1.001f;", delay="0")
    assert statuses(tune_text(text, (1, 2), name="mine")) == {1: "ok", 2: "wrong"}
    assert statuses(tune_text(text, (1, 2), name="mine", tolerance=0.01)) == {1: "ok", 2: "ok"}
    with pytest.raises(tuner.TunerError, match="no candidate"):
        tune_text(text, (1, 2), name="mine", args=[3 * X, np.zeros_like(X)])
    assert sqlite3.connect(db_path).execute("SELECT * FROM records").fetchall() == []


@pytest.mark.slow
def test_the_examples_run(tune):
    done = subprocess.run(
        [sys.executable, EXAMPLES / "upstream_styles.py"], capture_output=True, text=True
    )
    assert re.findall(r"^\w+", done.stdout, re.MULTILINE) == ["Flip", "combine", "darken"], done
    assert len(tune.json(EXAMPLES / "stencil.py", "--trials", 2)["results"]) == 3
    [result] = tuner.tune_kernel(str(EXAMPLES / "reduction.py"), [{"n": 999}], trials=3)
    assert tuner.lookup("sum", {"n": 999}).params == result.params


@pytest.mark.slow
def test_the_tutorial(tmp_path, tune):
    page = (ROOT / "docs" / "start" / "tutorial.md").read_text()
    printed = []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language != "sh":
            (tmp_path / block.split()[1]).write_text(block)  # its first line names the file
            continue
        for program, *words in (line.partition("#")[0].split() for line in block.splitlines()):
            command = tune.command if program == "tune" else [sys.executable]
            done = subprocess.run([*command, *words], cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            printed.append(done.stdout)
    assert "exact" in next(text for text in printed if "match:" in text)


@pytest.mark.slow
def test_the_command_notices_a_corrected_reference(tmp_path, tune):
    file = tmp_path / "mine.py"
    for offset, winner in ((1, 2), (0, 1)):
        file.write_text(
            f"import sys\nsys.path.append({str(ROOT / 'tests')!r})\nfrom support import planted\n"
            "KERNEL = planted.kernel(planted.source('value += 1;', '0'), (1, 2), "
            f"reference=lambda s, inputs: dict(y=2 * inputs['x'] + {offset}))\n"
        )
        assert tune.json(file, "--trials", 2)["results"][0]["params"] == {"P": winner}
