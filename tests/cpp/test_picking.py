"""The example, on a device that its header does not know."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from support import ROOT
from support.cpp_tools import build, run
from support.tuned_elsewhere import store_searches

from tuner.definition.registry import find_kernel
from tuner.devices.discovery import select_device

pytestmark = [pytest.mark.slow, pytest.mark.device]
FAULTS = """
  if (ROWS == 2 && row == 2) return;
  if (ROWS == 4) ((global volatile float*)c)[-(long)n << 36] = 1;
"""


@pytest.fixture
def header(tmp_path, db_path, tune):
    """Three devices like this one, of which each has another winner."""
    folder = Path(shutil.copytree(ROOT / "examples/picking", tmp_path / "example"))
    source, mark = folder / "product.cl", "  // The last tile"
    source.write_text(source.read_text().replace(mark, FAULTS + mark))
    kernel = find_kernel(str(folder / "product.py"))
    for rows in (2, 4, 8):
        device = replace(select_device().description, name=f"Kin {rows}", architecture="")
        params = {"ROWS": rows, "WIDTH": 8, "WG_X": 8, "WG_Y": 4}
        for each in (device, replace(device, vendor="Acme", type="gpu")):
            store_searches(db_path, kernel, each, "m=1..400,n=1..400", [(params, 1.0)])
    tune("export", folder / "product.py", "--plans", "-o", tmp_path / "tuned.hpp")


def test_a_crash_costs_one_start_and_later_starts_do_nothing(header, tmp_path, tune):
    program = build(ROOT / "examples/picking/main.cpp", tmp_path, "-lOpenCL")
    assert subprocess.run([program, "300", "333"], capture_output=True).returncode < 0
    first = run(program, 300, 333)
    assert "ROWS=8" in first and "timed 0" not in first and "checked: 99900" in first

    def files():
        return {each: each.stat().st_ino for each in (tmp_path / "cache").glob("*/*")}

    before = files()
    assert run(program, 300, 333) == "timed 0" + first[first.index(",") :] and files() == before
    [file] = (tmp_path / "cache/picks").iterdir()
    statuses = {t["params"]["ROWS"]: t["status"] for t in json.loads(file.read_text())["trials"]}
    assert statuses == {1: "ok", 2: "wrong", 4: "crash", 8: "ok"}
    tune("import", file.parent)
    [imported] = (each for each in tune.json("show")["results"] if each.get("imported"))
    assert (imported["params"]["ROWS"], imported["shape"]) == (8, {"m": 300, "n": 333})
    assert "has no plan for this shape" in run(program, 500, 5, code=1)


def test_a_callback_survives_a_hang_and_picks_again_for_a_new_driver(header, tmp_path):
    program = build(Path(__file__).with_name("picking.cpp"), tmp_path, "-O1", "-lOpenCL")
    with subprocess.Popen([program, "1.0", "hang"], stdout=subprocess.PIPE, text=True) as hung:
        assert hung.stdout.readline() == "hanging\n"
        hung.kill()
    assert run(program, "1.0", "hang").endswith(" 8")
    assert run(program, "1.0") == "0 8"
    assert run(program, "2.0") == "4 4"
