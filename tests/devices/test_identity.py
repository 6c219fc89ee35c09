import os
from pathlib import Path

import pytest

from tuner.devices.identity import Reported, identify


def identity(name, **words):
    return identify(Reported("vendor", name, **words))


@pytest.mark.parametrize(
    ("reported", "name"),
    [
        ("AMD FX(tm)-8350 Eight-Core Processor           ", "AMD FX(tm)-8350 Eight-Core Processor"),
        (
            "Intel(R) Core(TM) i7 CPU         920  @ 2.67GHz",
            "Intel(R) Core(TM) i7 CPU 920 @ 2.67GHz",
        ),
        (
            "cpu-penryn-Intel(R) Core(TM)2 Duo CPU     T6670  @",
            "Intel(R) Core(TM)2 Duo CPU T6670 @",
        ),
        (
            "pthread-Intel(R) Core(TM) i5-4590S CPU @ 3.00GHz",
            "Intel(R) Core(TM) i5-4590S CPU @ 3.00GHz",
        ),
        ("pthread-skylake-avx512-AMD EPYC", "AMD EPYC"),
        (
            "AMD Radeon RX 6700 XT (navi22, LLVM 15.0.6, DRM 3.48, 5.19.0-43-generic)",
            "AMD Radeon RX 6700 XT",
        ),
        ("AMD PITCAIRN (DRM 2.46.0 / 4.8.0-sabayon, LLVM 4.0.1)", "AMD PITCAIRN"),
        ("AMD Instinct MI50/MI60", "AMD Instinct MI50/MI60"),
        ("gfx90a:sramecc+:xnack-", "gfx90a"),
        ("Intel(R) UHD Graphics 620 [0x3ea0]", "Intel(R) UHD Graphics 620"),
        ("Mali-G610 MC6 r0p0", "Mali-G610 MC6"),
        ("Mali-T628\0\0", "Mali-T628"),
        ("cpu", "cpu"),
        ('Radeon™ "Pro"', 'Radeon™ "Pro"'),
    ],
)
def test_a_name_keeps_only_what_a_driver_update_keeps(reported, name):
    assert identity(reported)["name"] == name


def test_adreno_generations_differ_and_their_drivers_do_not():
    old, new, other = (
        identity("QUALCOMM Adreno(TM)", versions="OpenCL C 2.0 Adreno(TM) 730;OpenCL 2.0"),
        identity("QUALCOMM Adreno(TM) 730", versions="OpenCL C 3.0 Adreno(TM) 730"),
        identity("QUALCOMM Adreno(TM)", versions="OpenCL C 3.0 Adreno(TM) 740"),
    )
    assert old == new != other


def test_one_amd_chip_under_two_drivers_is_one_device():
    assert identity("Fiji") == identity("gfx803")


def test_with_no_driver_the_fix_is_named(tune, tmp_path):
    environment = os.environ | {"OCL_ICD_VENDORS": str(tmp_path), "OCL_ICD_FILENAMES": ""}
    assert "install" in tune.refusal("devices", code=3, env=environment)


def test_a_driver_that_is_registered_twice_is_listed_once(tune, tmp_path):
    for icd in Path(os.environ.get("OCL_ICD_VENDORS", "/etc/OpenCL/vendors")).glob("*.icd"):
        for prefix in "az":
            (tmp_path / f"{prefix}{len(icd.name)}{icd.name}").write_bytes(icd.read_bytes())
    doubled = tune.json("devices", env=os.environ | {"OCL_ICD_VENDORS": str(tmp_path)})
    assert [d["name"] for d in doubled["devices"]] == [
        d["name"] for d in tune.json("devices")["devices"]
    ]
