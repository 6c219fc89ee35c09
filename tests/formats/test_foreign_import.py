import gzip
import json
import zipfile

import pytest
from support.foreign_samples import cache, clblast, saved, t4, t4_result, zipped
from support.store_tools import answer, command, contents, refusal

from tuner.formats import archives
from tuner.formats.foreign import best_trial
from tuner.formats.importing import read_results
from tuner.formats.json_text import parse_json

OPEN_CACHE = json.dumps(cache())[:-2]
BARE_T4 = {"configuration": {"MARK": 2}, "invalidity": "correct", "correctness": 1}


def only_search(tmp_path, content):
    [file] = read_results(saved(tmp_path / "file.json", content))
    [search] = file.searches
    return search


ORDINARY = {
    "CLBlast": clblast(),
    "CLBlast with bare numbers": clblast(precision=32, device_compute_units=4),
    "cache": cache(),
    "unfinished cache": OPEN_CACHE + ",",
    "unfinished, no comma": OPEN_CACHE + "\n",
    "unfinished, UTF-16": (OPEN_CACHE + ",\r\n").encode("utf-16"),
    "cache with NaN": json.dumps(cache()).replace("0.75", "NaN"),
    "time in quotes": json.dumps(cache()).replace("0.25", '"0.25"'),
    "null for a failure": json.dumps(clblast()).replace("0.75", "null"),
    "parameter in quotes": t4(results=[t4_result("2", 0.25)]),
    "T4": t4(),
    "T4 gzipped": gzip.compress(json.dumps(t4()).encode("utf-8-sig")),
    "T4 in seconds": t4(metadata={"timeunit": "seconds"}, results=[t4_result(2.0, 0.00025)]),
    "T4 with its own unit": t4(results=[t4_result(1, 1), t4_result(2, 250, "us")]),
    "T4 with only runs": t4(results=[BARE_T4 | {"times": {"runtimes": [0.2, 0.3]}}]),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_the_best_row_is_found(tmp_path, name):
    best = best_trial(only_search(tmp_path, ORDINARY[name]).trials)
    assert (json.dumps(best.params), best.time_ms) == ('{"MARK": 2}', pytest.approx(0.25))


FAULTS = {
    "no timings: no configuration": clblast(results=[]),
    "no timings: its cache is empty": json.dumps(cache(cache={}))[:-2],
    "no timings: every configuration failed": t4(results=[t4_result(1, "x", "", "compile")]),
    "no timings: it measures score": t4(results=[t4_result(1, 0.5, name="score")]),
    "results[1]: the time -1 is not": t4(results=[t4_result(1, 1), t4_result(2, -1)]),
    'the time "0,25" is not': json.dumps(cache()).replace("0.25", '"0,25"'),
    "unit 'cycles'": t4(results=[t4_result(1, 1, "cycles")]),
    "parameter WG is missing": cache(tune_params_keys=["MARK", "WG"]),
    "results[0]: parameters is not an object": clblast(results=[{"time": 1, "parameters": []}]),
    "time is missing": cache(cache={"1": {"MARK": 1}}),
    "precision is none of": clblast(precision="8"),
    "not valid JSON": OPEN_CACHE[:-9],
    "damaged archive": gzip.compress(json.dumps(t4()).encode())[:-20],
    "not deflated": zipped({"a.json": t4()}, zipfile.ZIP_BZIP2),
    "archive in an archive": zipped({"a.zip": zipped({"a.json": t4()})}),
    "holds no file that can be imported": zipped({"notes.json": "{}"}),
    "nested past": gzip.compress(b'{"results":' + b"[" * 99_999 + b"]" * 99_999 + b"}"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_faulty_file_is_refused_whole(tmp_path, db_path, cause):
    assert cause in refusal("import", saved(tmp_path / "file.json", FAULTS[cause]))
    assert not db_path.exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(b" " * 5001), "unpacks past"),
        (zipped({"a.json": " " * 3000, "b.json": " " * 3000}), "unpacks past"),
        (zipped({f"{n}.gz": gzip.compress(b" " * 3000) for n in "ab"}), "unpacks past"),
        (zipped({f"{n}.json": "" for n in "abcd"}), "3 members"),
    ],
    ids=["gzip", "zip", "gzips in a zip", "members"],
)
def test_unpacking_stops_at_the_limits(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(archives, "MAX_BYTES", 5000)
    monkeypatch.setattr(archives, "MAX_MEMBERS", 3)
    assert cause in refusal("import", saved(tmp_path / "file", content))


def test_brackets_in_text_are_no_nesting():
    document = ["\\", '"' + "[" * 99, json.loads("[" * 31 + "]" * 31)]
    assert parse_json(json.dumps(document), "file") == document


def test_clblast_breaks_its_own_ties(tmp_path):
    results = [{"time": 0.0, "parameters": {"MARK": mark}} for mark in (1, 2, 3)]
    best = best_trial(only_search(tmp_path, clblast(results=results)).trials)
    assert (best.params, best.time_ms) == ({"MARK": 2}, 0.0005)


@pytest.mark.parametrize(
    ("vendor", "name", "extra", "key"),
    [
        ("NVIDIA Corporation", "NVIDIA T4", "SM7.5", "NVIDIA|NVIDIA T4|SM7.5|NVIDIA|4"),
        ("Advanced Micro Devices, Inc.", "gfx1030", "RX 6800", "AMD|RX 6800|gfx1030|AMD|4"),
        ("ARM", "Mali-G610 r0p0", "", "ARM|Mali-G610|Mali-G610|ARM|4"),
    ],
)
def test_clblast_devices_get_our_identity(tmp_path, vendor, name, extra, key):
    words = {"device_vendor": vendor, "platform_vendor": vendor, "device_extra_info": extra}
    file = clblast(device=name, clblast_device_architecture="", **words)
    assert only_search(tmp_path, file).key.device.key == key


def test_a_folder_is_imported_file_by_file_and_once(tmp_path, db_path):
    folder = tmp_path / "results"
    members = {"a/1.JSON": clblast(), "b/1.json": clblast("740"), "__MACOSX/._1.json": "\0"}
    saved(folder / "phones.zip", zipped(members))
    saved(folder / "stencil_T4.json", t4())
    saved(folder / "settings.json", "{}")
    saved(folder / "cut.json", OPEN_CACHE[:-9])
    out, err = command("import", folder, code=2)
    assert out.count("0.25 ms with MARK=2") == 3
    assert "cut.json is not valid" in err
    assert "skipped" in err
    before = contents(db_path)
    assert json.loads(command("import", folder, "--json", code=2)[0])["trials_stored"] == 0
    assert contents(db_path) == before
    assert [(r["kernel"], r["device"], r["shape"]) for r in answer("show")["results"]] == [
        ("clblast:xgemm_direct", "Adreno 730", {"m": 256}),
        ("clblast:xgemm_direct", "Adreno 740", {"m": 256}),
        ("stencil", "unknown", {}),
    ]


def test_options_name_the_kernel_and_device(tmp_path):
    path = saved(tmp_path / "a.json", t4())
    command("import", path, "--kernel", "blur", "--device-name", "Comet 2")
    [result] = answer("show", "blur", "--device", "comet")["results"]
    assert (result["device"], result["trials"]["wrong"]) == ("Comet 2", 1)
    assert "empty" in refusal("import", path, "--kernel", "")


def timed_rows(path):
    """By the plainest means, as a second opinion."""
    text = (gzip.open if path.suffix == ".gz" else open)(path, "rt")
    with text:
        body = text.read().rstrip()
    file = json.loads(body[:-1] + "}}" if body.endswith(",") else body)
    if "cache" in file:
        names = file["tune_params_keys"]
        rows = [({n: row[n] for n in names}, row["time"]) for row in file["cache"].values()]
    elif "kernel_family" in file:
        rows = [(row["parameters"], row["time"]) for row in file["results"]]
        for params, _ in rows:
            del params["PRECISION"]
    else:
        pairs = ((row["configuration"], m) for row in file["results"] for m in row["measurements"])
        rows = [(params, m["value"]) for params, m in pairs if m["name"] == "time"]
    return [(params, time) for params, time in rows if not isinstance(time, str)], file


def test_every_public_file_gives_its_best_row(shared_data):
    folders = [shared_data / name for name in ("clblast", "kernel_tuner", "t4")]
    paths = [p for f in folders for p in f.rglob("*.json*") if p.parent.name != "schema"]
    report = json.loads(command("import", *paths, "--json", code=2)[0])
    imported = {each["file"]: each["results"] for each in report["files"]}
    refused = {each["file"]: each["reason"] for each in report["refused"]}
    shown = answer("show")["results"]
    assert len(imported) + len(refused) == len(paths) > 0
    for path in paths:
        rows, file = timed_rows(path)
        if not rows:
            assert "holds no timings" in refused[str(path)]
            continue
        [best] = imported[str(path)]
        assert (best["params"], best["time_ms"]) in rows
        assert best["time_ms"] == min(time for _, time in rows)
        assert best["trials"]["ok"] == len(rows)
        assert best in shown
        if "best_parameters" in file:
            chosen = file["best_parameters"].split()
            assert all(f"{name}={value}" in chosen for name, value in best["params"].items())


@pytest.mark.parametrize(
    "content",
    [
        b"0;XgemmBatched;64;25; -DKWG=16 -DMWG=32;OpenCL: Some GPU\n",
        b'{"input": ["conv2d"], "result": [0.1]}\n{"input": ["conv2d"], "result": [0.2]}\n',
        b'// settings\n{"tile": 8}',
        b"{'tile': 8, 'fast': True}",
        b'<?xml version="1.0"?><Results/>',
        b"[gemm]\ntile = 8\n",
        b"SQLite format 3\0" + bytes(100),
        bytes(range(256)),
    ],
)
def test_a_file_of_another_program_is_not_called_damaged(tmp_path, content):
    (tmp_path / "tuning").write_bytes(content)
    [unread] = read_results(tmp_path / "tuning")
    assert "is in no format that can be imported; give JSON from" in unread.reason
