"""Python and the native worker list each device once, whatever its platform is called."""

import os
import shutil
from pathlib import Path

import pytest
from support.cpp_tools import build

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def vendors(tmp_path_factory):
    """The driver is registered twice, and a copy of it once more."""
    folder = tmp_path_factory.mktemp("vendors")
    source = Path(__file__).parents[1] / "devices" / "two_platforms.cpp"
    library = build(source, folder, "-shared", "-fPIC")
    copy = shutil.copy(library, folder / "copy.so")
    for name, path in {"a": library, "b": library, "c": copy}.items():
        (folder / f"{name}.icd").write_text(f"{path}\n")
    return str(folder)


@pytest.mark.parametrize(
    ("gpus", "names"),
    [
        ("0:UHD:0 1:A770:0", ["A770", "UHD"]),
        ("0:A770:3 1:A770:4", ["A770", "A770"]),
        ("0:A770:3 1:A770:3", ["A770"]),
        ("0:A770:0 0:A770:0 1:UHD:0", ["A770", "A770", "UHD"]),
        ("1:A770:0", ["A770"]),
    ],
)
def test_each_device_is_listed_once(tune, native, vendors, gpus, names):
    env = os.environ | {"OCL_ICD_VENDORS": vendors, "GPUS": gpus}
    for options in ((), ("--via", native)):
        devices = tune.json("devices", *options, env=env)["devices"]
        assert [each["name"] for each in devices if each["implementation"] == "Twofold"] == names
