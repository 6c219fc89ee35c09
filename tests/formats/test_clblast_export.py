import json
import re
from dataclasses import replace

import pytest
from support import stored_samples
from support.clblast_samples import store, winner

from tuner.clblast.database_files import Naming, naming_of
from tuner.clblast.exporting import header_export, json_export, overrides_export
from tuner.definition import Device, InputError

SWITCH = "XGEMM_MIN_INDIRECT_SIZE"
AMD = {"abilities": ("cl_amd_device_attribute_query",)}
NVIDIA = {"abilities": ("cl_nv_device_attribute_query",), "architecture": "SM9.0"}


def device(name, vendor="Acme", members=(), **words):
    reported = {"vendor": vendor, "name": name, "type_bits": "4"} | words
    return replace(Device("Acme", name, "", "AcmeCL", 8, reported=reported), **dict(members))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (device("H100", "NVIDIA Corporation", NVIDIA), ("GPU", "NVIDIA", "SM9.0", b"H100")),
        (
            device("gfx803", "Advanced Micro Devices, Inc.", AMD, board_name="RX 580"),
            ("GPU", "AMD", "Fiji", b"RX 580"),
        ),
        (
            device("Adreno(TM)", "QUALCOMM", opencl_c_version="OpenCL C 3.0 Adreno(TM) 730"),
            ("GPU", "QUALCOMM", "OpenCL C 3.0 Adreno(TM) 730", b"Adreno(TM)"),
        ),
        (device("pthread-i7   9", "GenuineIntel", type_bits="2"), ("CPU", "Intel", "", b"i7   9")),
        (device("Mali-T628\0\0", "ARM", type_bits="5"), ("default", "ARM", "", b"Mali-T628")),
        (device("x" * 60), ("GPU", "Acme", "", b"x" * 50)),
    ],
)
def test_devices_get_clblasts_names(given, expected):
    assert naming_of(Device.from_json(given.to_json())) == Naming(*expected)


def test_json_has_the_layout_that_clblast_reads_line_by_line():
    files = json_export([winner("xgemm", time_ms=0.0002, **{SWITCH: 640})]).files
    assert sorted(files) == ["clblast_gemm_routine_32.json", "clblast_xgemm_1_32.json"]
    assert f'\n  "best_parameters": "{SWITCH}=640",\n' in files["clblast_gemm_routine_32.json"]
    document = json.loads(files["clblast_xgemm_1_32.json"])
    [result] = document.pop("results")
    assert all(isinstance(value, str) for value in document.values())
    assert (result["time"], len(result["parameters"])) == (0.0002, 17)
    problem = [document[f"arg_{name}"] for name in ("m", "n", "k", "alpha", "beta")]
    assert problem == ["1024", "1024", "1024", "2.00", "2.00"]
    assert "several" not in document["timed"]


def test_json_says_when_its_time_is_a_mean_over_shapes():
    [text] = json_export([replace(winner("xconvgemm"), flops=1000)]).files.values()
    assert "geometric mean" in json.loads(text)["timed"]


def test_awkward_names_stay_apart_and_stay_text():
    names = ["MI50/MI60", "gfx90a:sramecc+:xnack-", 'Radeon™ "Pro"??/', "FX-8350   "]
    records = [winner("copy", device(name)) for name in names]
    export = json_export(records)
    assert all(re.fullmatch(r"[\w.-]+", name, re.ASCII) for name in export.files)
    assert {json.loads(text)["device"] for text in export.files.values()} == set(names)
    assert len(export.notes) == 1
    [header] = header_export(records).files.values()
    rows = [text.encode().decode("unicode_escape") for text in re.findall('Name{"(.*)"}', header)]
    assert {len(row) for row in rows} == {50}
    stored = [row.encode("latin-1").decode().strip() for row in rows]
    assert sorted(stored) == sorted([*names[:3], "default", "default"])


def test_devices_that_clblast_cannot_tell_apart_are_refused():
    records = [winner("copy", device("GPU", members={"compute_units": n})) for n in (8, 16)]
    with pytest.raises(InputError, match="cannot tell"):
        header_export(records)
    [text] = overrides_export(records).files.values()
    assert text.count('"Copy"') == 2


@pytest.mark.parametrize("order", [1, -1])
def test_xgemms_own_switch_comes_first(order):
    records = [winner("xgemm", **{SWITCH: 640}), winner("gemm_routine", **{SWITCH: 128})]
    files = header_export(records[::order]).files
    assert "Params{ 640," in files["gemm_routine/gemm_routine_32.hpp"]


@pytest.mark.parametrize("export", [json_export, header_export, overrides_export])
def test_our_own_kernels_and_the_stock_setting_are_refused(export):
    with pytest.raises(InputError, match="say nothing about CLBlast's"):
        export([stored_samples.make_record()])
    with pytest.raises(InputError, match="stock"):
        export([winner("copy", ALGORITHM="stock")])


def test_the_command_writes_a_folder_and_keeps_these_out_of_cpp(tune, db_path, tmp_path):
    store(db_path, winner("copy"), winner("pad"))
    summary = tune.json("export", "--format", "clblast-header", "-o", tmp_path / "kernels")
    assert summary["records"] == 2
    assert "PadSingle" in (tmp_path / "kernels/pad/pad_32.hpp").read_text()
    assert "folder" in tune.refusal("export", "--format", "clblast-json")
    assert "clblast-overrides" in tune.refusal("export", "--format", "cpp", "--plans")
