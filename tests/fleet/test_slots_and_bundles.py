from dataclasses import replace

import pytest

from tuner.devices.device import Device
from tuner.fleet.bundle import bundle
from tuner.fleet.link import Slot

GPU = Device("AMD", "W7800", "gfx1100", "AMD", 70)
CPU = Device("AMD", "EPYC", "", "PoCL", 2, type="cpu")
FIRST = Slot("a", "here", GPU)


@pytest.mark.parametrize(
    ("one", "other", "take_turns"),
    [
        (FIRST, FIRST, True),
        (FIRST, Slot("b", "there", GPU), False),
        (FIRST, Slot("a", "here", GPU, twin=1), False),
        (FIRST, Slot("b", "here", GPU), True),
        (FIRST, Slot("a", "here", replace(GPU, implementation="rusticl")), True),
        (FIRST, Slot("a", "here", Device("NVIDIA", "H100", "SM9.0", "NVIDIA", 132)), False),
        (FIRST, Slot("a", "here", CPU), True),
        (Slot("a", "here", CPU), Slot("a", "here", replace(CPU, implementation="Intel")), True),
        (Slot("a", "here", CPU), Slot("b", "there", CPU), False),
        (Slot("a", "here", GPU, 0, (0, 1)), Slot("b", "here", GPU, 0, (0, 2)), False),
        (Slot("a", "here", GPU, 0, (0, 1)), Slot("b", "here", GPU, 1, (0, 1)), True),
    ],
)
def test_what_must_take_turns(one, other, take_turns):
    assert one.disturbs(other) == other.disturbs(one) == take_turns


def test_a_definition_travels_with_what_it_names_and_nothing_else(tmp_path):
    needed = {
        "mine.py": "import helper\nDATA = HERE / 'data' / 'x.npy'\n",
        "mine.cl": '#include "parts/common.h"\n',
        "helper.py": "from tools import sizes\n",
        "tools/__init__.py": "",
        "tools/sizes.py": "",
        "parts/common.h": "",
        "data/x.npy": "",
    }
    others = dict.fromkeys(["other.py", "other.cl", "mine.db", "data/y.npy", "more/x.npy"], "")
    for name, text in (needed | others).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert bundle(tmp_path / "mine.py") == {name: text.encode() for name, text in needed.items()}
