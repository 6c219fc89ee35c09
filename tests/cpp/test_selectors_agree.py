"""On random databases, Python, both C++ forms and the C header borrow the same configuration."""

import json
import random
import subprocess
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from support.cpp_tools import WARNINGS, build, need, run
from support.stored_samples import DEVICE
from support.tuned_elsewhere import store_searches

import tuner
from tuner.cli import main
from tuner.definition import from_source
from tuner.devices.identity import Reported, identify

MARKS = range(10)
VENDORS = ("NVIDIA Corporation", "Advanced Micro Devices, Inc.", "Acme")
NAMES = ("gfx900", "gfx900:xnack-", "gfx1030", "Rocket 1", "Rocket 10", "Mali-G52 r1p0")
C_MAIN = r"""
#include <stdio.h>
#include "t.h"
int main(void) {
  static const char *const matches[] = {"exact", "stale", "nearest", "similar_device", "default"};
  char name[99], vendor[99], architecture[99];
  long long m, n;
  while (scanf(" %98[^|]|%98[^|]|%98[^|]|%lld %lld", name, vendor, architecture, &m, &n) == 5) {
    const own_device device = {name, vendor, "", architecture, "gpu", 8};
    own_match match;
    const own_params *found = own_lookup(&device, m, n, &match);
    printf("%s %lld\n", matches[match], found->MARK);
  }
  return 0;
}
"""


def own_kernel(**claims):
    return from_source(
        "kernel void own(int m, int n, global int* y) { *y = MARK; }",
        "own",
        params={"MARK": list(MARKS)},
        shapes=[{"m": 1, "n": 1}],
        args=lambda s: [np.int32(s.m), np.int32(s.n), np.zeros(1, "f")],
        grid=lambda: (1, None),
        run_time_sizes=["m", "n"],
        **claims,
    )


def export(*words):
    with pytest.raises(SystemExit) as ended:
        main(["export", "own", *map(str, words)])
    assert ended.value.code == 0


@pytest.mark.parametrize(
    ("any_shape", "any_device"),
    [
        (True, True),
        *(pytest.param(each, not each, marks=pytest.mark.slow) for each in (True, False)),
    ],
)
def test_all_four_borrow_alike(tmp_path, db_path, any_shape, any_device):
    need("gcc")
    if not Path("/usr/include/sqlite3.h").exists():
        pytest.skip("needs SQLite's headers")
    rng, kernel = random.Random(32), own_kernel(any_shape=any_shape, any_device=any_device)
    everyone = [Reported(vendor, name) for vendor in VENDORS for name in NAMES]
    described = {each: replace(DEVICE, **identify(each)) for each in everyone}
    sizes = [{"m": m, "n": n} for m in (4, 64, 900) for n in (8, 500)]
    for device in {
        described[each].key: described[each] for each in rng.sample(everyone[:12], 5)
    }.values():
        ranged = [{"m": "100..200", "n": 8}, {"m": "201..400", "n": 8}]
        for shape in rng.sample([*sizes, *ranged], 5):
            times = [({"MARK": each}, rng.uniform(1, 2)) for each in rng.sample(MARKS, 6)]
            store_searches(db_path, kernel, device, shape, times)
    export("-o", tmp_path / "tuned.hpp")
    export("--format", "c", "-o", tmp_path / "t.h")
    (tmp_path / "main.c").write_text(C_MAIN)
    run("gcc", "-std=c99", *WARNINGS, "-Wconversion", tmp_path / "main.c", "-o", tmp_path / "c")
    program = build(Path(__file__).with_name("lookups.cpp"), tmp_path, "-lsqlite3")

    others = [{"m": int(2 ** rng.uniform(0, 11)), "n": rng.choice([8, 30, 700])} for _ in range(12)]
    cases = [(each, shape) for each in everyone for shape in (*sizes, *others)]
    questions = (
        json.dumps({"kernel": "own", "device": asdict(each), "driver": "1.0", "shape": shape})
        for each, shape in cases
    )
    in_cpp = run(program, db_path, input="\n".join(questions)).splitlines()
    lines = (
        f"{each.name}|{each.vendor}|{described[each].architecture or '-'}|{s['m']} {s['n']}"
        for each, s in cases
    )
    in_c = subprocess.check_output(tmp_path / "c", input="\n".join(lines), text=True).splitlines()
    matches = Counter()
    for at, (each, shape) in enumerate(cases):
        choice = tuner.lookup(kernel, shape, device=described[each])
        by_name = tuner.lookup("own", shape, device=described[each])
        expected = f"{choice.match} {choice.params['MARK']}"
        assert expected == in_c[at] == f"{by_name.match} {by_name.params['MARK']}", (each, shape)
        for answer in in_cpp[3 * at + 1 : 3 * at + 3]:
            starts = ("none", "unchecked") if choice.match == "default" else expected + " "
            assert answer.startswith(starts), (each, shape)
        matches[choice.match] += 1
    assert bool(matches["nearest"]) == any_shape and bool(matches["similar_device"]) == any_device


def test_a_c_header_of_eight_records_is_short_and_names_the_macros_to_remove(tmp_path, db_path):
    kernel = own_kernel(any_shape=True, any_device=True, override=["MARK"])
    for at in range(8):
        device = replace(DEVICE, name=f'Rocket "{at // 2}" */', vendor=VENDORS[at // 4])
        times = [({"MARK": at}, 1.0), ({"MARK": 9}, 1.2)]
        store_searches(db_path, kernel, device, {"m": 8 << at, "n": 64}, times)
    export("--format", "c", "-o", tmp_path / "t.h")
    text = (tmp_path / "t.h").read_text()
    assert len(text.splitlines()) < 150 and "#define of MARK: remove that" in text
    need("gcc")
    run("gcc", "-std=c99", *WARNINGS, "-fsyntax-only", tmp_path / "t.h")
