import csv
import json
import subprocess
import sys

import pytest
from support.manual import ROOT

from benchmarks.tables.wide import WAYS
from tuner import ops
from tuner.definition.registry import find_kernel

HEADER = "kind,name,half,device,kernel,precision,options,shape\n"
ROWS = list(csv.DictReader((ROOT / "benchmarks/shapes/wide.csv").read_text().splitlines()))


@pytest.mark.parametrize("device", ["gpu", "cpu"])
@pytest.mark.parametrize("half", ["fitted", "kept"])
def test_each_half_has_every_function(device, half):
    rows = [row for row in ROWS if (row["device"], row["half"]) == (device, half)]
    for row in rows:
        find_kernel(row["kernel"]).shape(",".join(row["shape"].split()), row["precision"])
    others = {"BoundCall", "Packed", "Prepared", "bind", "from_ggml", "prepare"}
    assert {row["kernel"].removesuffix("_pad") for row in rows} == set(ops.__all__) - others


def test_no_kept_shape_is_fitted_on():
    kept, fitted = (
        {(row["device"], row["kernel"], row["shape"]) for row in ROWS if row["half"] == half}
        for half in ("kept", "fitted")
    )
    assert kept and not kept & fitted


@pytest.mark.slow
@pytest.mark.device
def test_it_times_each_way_in_and_keeps_the_rows_of_earlier_runs(tmp_path):
    shapes, output = tmp_path / "shapes.csv", tmp_path / "wide.json"
    rows = "A,one,kept,cpu,gemm,fp32,ways=1,m=24 n=32 k=40\n"
    rows += "B,two,kept,cpu,col2im,fp32,,c=2 h=9 w=9 r=3 s=3\n"
    shapes.write_text(HEADER + rows)
    for only in "AB":
        words = [f"--shapes={shapes}", f"--output={output}", f"--only=^{only}", "--budget=1s"]
        subprocess.run([sys.executable, "-m", "benchmarks.wide", *words], cwd=ROOT, check=True)
    one, two = (row["timings"] for row in json.loads(output.read_text())["rows"])
    assert (one.keys(), two.keys()) == ({*WAYS, "numpy"}, {"tuner", "copy"})
    assert all(each["correct"] for each in (*one.values(), *two.values()))
