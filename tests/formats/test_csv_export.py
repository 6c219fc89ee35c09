import csv
from dataclasses import replace
from io import StringIO

import pandas as pd
import pytest
from support.stored_samples import DEVICE, make_record

from tuner.formats.results import result_json
from tuner.formats.tables.csv_files import export_csv


def exported(*records):
    return "".join(export_csv([result_json(record, {"ok": 2}, False) for record in records].copy))


def test_pandas_reads_one_row_a_result():
    name = 'Radeon™ "Pro" (DRM 2.46.0 / 4.8.0, LLVM 4.0.1)'
    text = exported(make_record(2, replace(DEVICE, name=name), 0.0002), make_record(pad=3))
    table = pd.read_csv(StringIO(text))
    assert list(table["kernel"]) == ["mirror"] * 2
    assert list(table["device"]) == [name, "Rocket 9"]
    assert list(table["time_ms"]) == [0.0002, 0.5]
    assert list(table["params.MARK"]) == [2, 1]
    assert table["time_high_ms"][1] == 0.55 and table["trials.ok"][1] == 2
    assert [row["shape.pad"] for row in csv.DictReader(StringIO(text))] == ["", "3"]


@pytest.mark.parametrize(
    ("name", "cell"),
    [("=1+1", "'=1+1"), ("\t@A1", "' @A1"), ("-x", "'-x"), ("a;+b", "a;'+b"), ("a\0\n", "a  ")],
)
def test_text_is_never_a_formula_and_numbers_stay_numbers(name, cell):
    record = replace(make_record(device=replace(DEVICE, name=name)), params={"A": -1, "B": name})
    [row] = csv.DictReader(StringIO(exported(record)))
    assert (row["device"], row["params.B"], row["params.A"]) == (cell, cell, "-1")
