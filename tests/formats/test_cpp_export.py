import re
from dataclasses import replace

import pytest
from support.cpp_tools import build, run
from support.device_names import AWKWARD_NAMES
from support.stored_samples import DEVICE, KERNEL, make_record

from tuner.definition import Plan, Step
from tuner.devices.identity import Reported, identify
from tuner.formats.cpp.header import export_cpp

ADRENO = "QUALCOMM Adreno(TM)"
REPORTED = [
    *((name, "") for name in AWKWARD_NAMES),
    (ADRENO, "OpenCL C 2.0 Adreno(TM) 640"),
    (ADRENO, "OpenCL C 3.0 Adreno(TM) 730"),
    ("Fiji", ""),
    ('Radeon™ "Pro"', ""),
    ("*/ ??/ {{ x }} \\", ""),
]
CHECKS = r"""
constexpr const tuned::Device* rocket = &tuned::devices[0];
constexpr const tuned::Record* padded = tuned::find("mirror", rocket, {{"pad", 1}, {"n", 8}});
static_assert(padded->params.find("MARK")->integer() == 2 && padded->stale);
static_assert(padded->params.find("NAME")->text == "a\"b");
static_assert(padded->params.find("RATE")->number == 0.5 && padded->time_ms == 0.0002);
static_assert(tuned::lookup("mirror", rocket, {{"n", 9}}).match == tuned::Match::unchecked);
static_assert(tuned::setting("mirror", rocket).match == tuned::Match::stale);

int main() {
  using tuned::find, tuned::find_device;
  CHECK(find("mirror", rocket, {{"n", 8}, {"pad_h", 1}, {"pad_w", 1}, {"mode", "plain"}}) == padded)
  CHECK(find("mirror", rocket, {{"n", 8u}, {"pad", 0}, {"mode", "fancy"}}) == padded + 1)
  CHECK(!find("mirror", rocket, {{"n", 8}}) && !find("mirror", rocket, {{"pad", 1}}))
  CHECK(!find("mirror", rocket, {{"n", 8}, {"pad", 1}, {"pad_w", 0}}))
  CHECK(!find("mirror", rocket, {{"n", 8}, {"pad", 1}, {"typo", 0}}))
  CHECK(!find("mirror", rocket, {{"n", 8}, {"pad", 1}}, "fp64"))
  CHECK(!find("mirror", find_device("unheard of"), {{"n", 8}}))
  CHECK(!find_device("Rocket 9") && find_device("Rocket 9", "", 8) == rocket)
  CHECK(find_device("gfx803") == find_device("Fiji"))
"""


def literal(text):
    data = text.encode()
    escaped = "".join(f"\\x{byte:02x}" for byte in data)
    return f'std::string_view("{escaped}", {len(data)})'


@pytest.mark.parametrize("compiler", ["g++", pytest.param("clang++", marks=pytest.mark.slow)])
def test_the_header_compiles_and_finds_each_awkward_device(tmp_path, compiler):
    params = {"MARK": 2, "NAME": 'a"b', "RATE": 0.5}
    records = [
        replace(make_record(time_ms=0.0002, pad=1), params=params),
        make_record(mode="fancy"),
        make_record(device=replace(DEVICE, compute_units=9)),
    ]
    checks = CHECKS
    for time_ms, (name, version) in enumerate(REPORTED, 1):
        device = replace(DEVICE, **identify(Reported("Other", name, "CL", version)))
        records.append(make_record(device=device, time_ms=float(time_ms)))
        found = f"find_device({literal(name)}, {literal(version)})"
        checks += (
            f'CHECK({found} && find("mirror", {found}, {{{{"n", 8}}}})->time_ms == {time_ms})\n'
        )
    stale = [record is records[0] for record in records]
    (tmp_path / "tuned.hpp").write_text(
        export_cpp(zip(records, stale, strict=True), {"mirror": KERNEL.fields})
    )
    (tmp_path / "main.cpp").write_text(
        '#include "tuned.hpp"\n#include <cstdio>\n'
        f"#define CHECK(...) if (!(__VA_ARGS__)) std::puts(#__VA_ARGS__);\n{checks}}}\n"
    )
    assert run(build(tmp_path / "main.cpp", tmp_path, compiler=compiler, library=False)) == ""


def test_a_long_source_is_written_once_in_pieces_that_msvc_takes():
    source = "x" * 70_000 + "é\n" * 9000
    plan = Plan([Step(source, "main", [], (1,))])
    records = [replace(make_record(n=n), plan=plan) for n in (8, 9)]
    header = export_cpp([(each, False) for each in records], {"mirror": KERNEL.fields}, plans=True)
    found = re.findall(r'(?:\n    "[^"\n]*")+sv', header)
    pieces = [
        "".join(re.findall(r'"(.*)"', each)).encode().decode("unicode_escape") for each in found
    ]
    assert max(map(len, pieces)) < 16380 and "".join(pieces).encode("latin-1").decode() == source
    assert "xxxx" not in export_cpp([(each, False) for each in records], {"mirror": KERNEL.fields})


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["--plans"], "--format cpp"), (["--format", "cpp", "--shapes", "s.csv"], "one kernel")],
)
def test_options_that_cannot_apply_are_refused(tune, words, cause):
    assert cause in tune.refusal("export", *words)
