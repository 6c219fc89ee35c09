import json
import re
from dataclasses import replace
from functools import reduce

import jsonschema
import pytest
from support.device_names import AWKWARD_NAMES
from support.store_tools import answer, command, refusal
from support.stored_samples import DEVICE, KERNEL, comparable, make_record, store

from tuner.formats import json_text
from tuner.formats.importing import read_results
from tuner.formats.records.writing import SCHEMA, export_json

NAMES = [
    *AWKWARD_NAMES,
    "QUALCOMM Adreno(TM)",
    "Fiji",
    "gfx803",
    "Mali-T628",
    'Radeon™ "Pro"',
    "'); DROP TABLE records; -- a|b\\ 🚀",
]
RECORDS = [make_record(2, n=64, mode="fancy"), make_record(1, n=9, pad=1)]
TEXT = "".join(export_json(RECORDS, {"mirror": KERNEL.fields}))
GONE = object()


def written(tmp_path, content):
    path = tmp_path / "records.json"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def edited(where, value):
    *parents, last = (int(part) if part.isdigit() else part for part in where.split("."))
    document = json.loads(TEXT)
    parent = reduce(lambda node, part: node[part], parents, document)
    if value is GONE:
        del parent[last]
    else:
        parent[last] = value
    return json.dumps(document)


def test_awkward_names_survive_export_import_and_export(tmp_path):
    records = [make_record(1, replace(DEVICE, name=name), 0.0002) for name in NAMES]
    records += [*RECORDS, make_record(1, replace(DEVICE, driver="0.9"), n=5)]
    first = command("export", "--db", store(tmp_path / "a.db", *records))[0]
    jsonschema.validate(json.loads(first), json.loads(SCHEMA.read_text()))
    path = written(tmp_path, first)
    assert answer("import", path)["records_added"] == len(records)
    assert answer("import", path)["records_kept"] == len(records)
    assert command("export")[0] == first
    results = answer("show")["results"]
    assert {each["device"] for each in results if each["time_ms"] == 0.0002} == set(NAMES)
    assert [each["driver"] for each in results if each["stale"]] == ["0.9"]


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace('"n": 64', '"n": 64.0').replace('units": 8', 'units": 8.0'),
        TEXT.replace("2026-01-31T12:00:00Z", "2026-01-31 17:30:00+05:30"),
    ],
    ids=["plain", "BOM and CRLF", "UTF-16", "whole floats", "local dates"],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    [read] = read_results(written(tmp_path, content))
    assert list(map(comparable, read.records)) == list(map(comparable, RECORDS))
    assert "".join(export_json(read.records, read.fields)) == TEXT


FAULTS = {
    "lacks the parameter MARK": edited("records.1.params.MARK", GONE),
    "parameter 'MARC'": edited("records.1.params.MARC", 1),
    r"records\[1\].time_ms must be number": edited("records.1.time_ms", "0.5"),
    "time_ms must be bigger": edited("records.1.time_ms", 0),
    "flops must be smaller": edited("records.1.flops", 2**63),
    "must contain .'driver'": edited("records.0.driver", GONE),
    "must not contain .'location'": edited("kernels.0.location", "theirs.py"),
    "version 2.*upgrade": edited("version", 2),
    "no format that can be imported": "[]",
    "names the device": edited("records.0.device", "nowhere"),
    "names the kernel": edited("records.0.kernel", "other"),
    "names the source": edited("sources", []),
    "shape field 'q'": edited("records.0.shape.q", 1),
    "has the identity": edited("devices.0.name", "Comet"),
    "no longer has that hash": edited("sources.0.lines.0", "// edited"),
    "not its plan_hash": edited("records.0.plan.steps.0.entry", "other"),
    "do not fit its kind": edited("records.0.plan.steps.0.args.0.name", GONE),
    "same key": edited("records.1", json.loads(TEXT)["records"][0]),
    "NaN is no number": edited("records.0.error", float("nan")),
    "surrogates": edited("records.0.driver", "\ud800"),
    "'MARK' twice": TEXT.replace('"MARK": 1', '"MARK": 1, "MARK": 2'),
    r"not valid JSON .*line \d+": TEXT[:-50],
    "empty": "",
    "nested past": "[" * 10**6,
    "5,000,000 JSON values": "[" + "0," * json_text.MAX_VALUES,
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named(tmp_path, cause):
    [refused] = read_results(written(tmp_path, FAULTS[cause]))
    assert re.search(cause, refused.reason)


def test_a_refused_import_changes_nothing(tmp_path, db_path):
    good = written(tmp_path, TEXT).rename(tmp_path / "good.json")
    bad = written(tmp_path, FAULTS["lacks the parameter MARK"])
    assert "records.json: records[1] lacks" in refusal("import", bad)
    assert not db_path.exists()
    before = store(db_path, make_record()).read_bytes()
    refusal("import", bad)
    assert "tune merge" in refusal("import", db_path)
    assert "tune import" in refusal("merge", good)
    assert "no format" in refusal("import", written(tmp_path, "{}"))
    with bad.open("wb") as file:
        file.truncate(json_text.MAX_BYTES + 1)
    assert "64 MB" in refusal("import", bad)
    assert db_path.read_bytes() == before
