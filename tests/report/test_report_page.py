import html
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest
from support.report_samples import (
    HOSTILE,
    add_checks,
    add_peaks,
    failure,
    fill_with_hostile_text,
    grid_trials,
)
from support.store_tools import add_trials, answer, refusal
from support.stored_samples import DEVICE, make_record, store

from tuner.report import contents

RECORD = replace(make_record(), default_time_ms=12.0, flops=10**9, bytes=10**7)


@pytest.fixture
def page(tmp_path):
    return tmp_path / "report.html"


def report(page, *words):
    """The JSON summary, and the page's words."""
    summary = answer("report", "-o", page, *words)
    text = re.sub(r"<style>.*?</style>|<[^>]*>", " ", page.read_text("utf-8"), flags=re.DOTALL)
    return summary, " ".join(html.unescape(text).replace("\N{MULTIPLICATION SIGN}", "x").split())


def test_every_part_shows_what_is_stored(db_path, page):
    store(db_path, RECORD)
    logs = [failure(n, message=f"note\nline {n}: error: too big\nthe tail") for n in range(3)]
    add_trials(db_path, RECORD.key, *grid_trials(), *logs, failure(9, "timeout", "over 30 s"))
    add_checks(db_path, RECORD.key, 1.0, None, 1.2)
    add_peaks(db_path, fp32=8000, copy=100)
    summary, text = report(page)
    assert summary["trials"] == {"ok": 24, "build_error": 3, "timeout": 1}
    assert "500 µs 24x 2 TFLOPS 25% compute" in text
    assert re.search(r"matter TILE 7\d% WIDTH 2\d% Share", text)
    assert "WIDTH TILE 1 2 3 1 24 12 8.00 2 12 6.00 4.00 4 6.00 3.00 2.00 8 3.00 1.50 1.00" in text
    assert "3x mirror: line 2: error: too big" in text
    assert "the tail" in text
    assert "Timed out timeout: 1" in text
    assert "slower +20.0%" in text
    assert "Left out" not in text


def test_the_style_sheet_colours_the_heat_map(db_path, page):
    add_trials(db_path, RECORD.key, *grid_trials())
    report(page)
    style, body = page.read_text("utf-8").split("</style>")
    table, variable = re.search(r'(?s)The top two.*?class="(\w+)".*?style="(--\w+):', body).groups()
    assert re.search(rf"\.{table} td.*var\({variable}\)", style)


@pytest.mark.parametrize(
    ("rates", "peak", "share"),
    [
        ({"fp32": 8000, "copy": 40}, "copy", 0.5),
        ({"fp32": 2500, "copy": 40}, "fp32", 0.8),
        ({"fp64": 2500, "copy": 40}, None, None),
    ],
)
def test_the_nearer_peak_counts_and_none_is_guessed(rates, peak, share, db_path, page):
    store(db_path, RECORD)
    add_peaks(db_path, **rates)
    summary, text = report(page)
    [result] = summary["results"]
    assert (result["peak"], result["share_of_peak"]) == (peak, pytest.approx(share))
    assert ("not measured" in text) == (peak is None)


def test_another_drivers_peak_is_named_and_gives_way(db_path, page):
    store(db_path, RECORD)
    add_peaks(db_path, replace(DEVICE, driver="2.0"), fp32=8000, copy=100)
    assert "8 TFLOPS (under driver 2.0)" in report(page)[1]
    add_peaks(db_path, fp32=4000, copy=100)
    assert report(page)[0]["results"][0]["share_of_peak"] == pytest.approx(0.5)


def test_the_default_is_drawn_on_the_scale_of_the_trials(db_path, page):
    slowest = grid_trials()[0]  # 12 ms, where the race saw 24 ms
    store(db_path, replace(RECORD, time_ms=1.0, default_time_ms=24.0))
    add_trials(db_path, RECORD.key, slowest, replace(grid_trials()[-1], plan_hash=RECORD.plan_hash))
    report(page)
    default, start = re.findall(r'"(?:default|best)" d="M\S+ ([\d.]+)', page.read_text("utf-8"))
    assert default == start


def test_merging_keeps_the_higher_peak(db_path, tmp_path, page):
    store(db_path, RECORD)
    add_peaks(db_path, fp32=8000, copy=50)
    add_peaks(tmp_path / "other.db", fp32=4000, copy=100)
    answer("merge", tmp_path / "other.db")
    assert {p["measure"]: p["rate"] for p in report(page)[0]["peaks"]} == {
        "fp32": 8000,
        "copy": 100,
    }


def test_sparse_databases_say_what_they_lack(db_path, page):
    assert "Nothing is stored yet" in report(page)[1]
    assert not db_path.exists()
    db_path.touch()
    assert "Nothing is stored yet" in report(page)[1]
    add_trials(db_path, RECORD.key, failure(1, message=""))
    assert "No candidate passed" in report(page)[1]
    add_trials(db_path, RECORD.key, grid_trials()[0])
    assert "Too few to tell" in report(page)[1]
    db_path.unlink()
    store(db_path, RECORD)
    text = report(page)[1]
    assert "Imported records come without" in text
    assert "No peak was measured" in text
    add_trials(db_path, RECORD.key, grid_trials()[0])
    assert "1 of 1 passed" in report(page)[1]
    add_trials(db_path, RECORD.key, *grid_trials(driver="2.0")[:3])
    assert "3 of 3 passed · 1 more under other drivers" in report(page)[1]
    edited = [replace(t, plan_hash=f"new {t.plan_hash}") for t in grid_trials(driver="2.0")[:2]]
    add_trials(db_path, RECORD.key, *edited)
    text = report(page)[1]
    assert "2 of 2 passed" in text and "3 more from before an edit" in text


def test_limits_are_stated_and_no_device_is_crowded_out(db_path, page, monkeypatch):
    for limit in ("WINNERS", "SEARCHES", "CHECKS"):
        monkeypatch.setattr(contents, f"MOST_{limit}", 2)
    records = [make_record(n=n) for n in (8, 16, 32)]
    records.append(make_record(device=replace(DEVICE, name="Small"), n=4))
    store(db_path, *records)
    for record in records:
        add_trials(db_path, record.key, grid_trials()[0])
    add_checks(db_path, RECORD.key, 1.0, 1.0, 1.0)
    summary, text = report(page)
    assert [result["shape"] for result in summary["results"]] == [{"n": 32}, {"n": 4}]
    assert re.findall(r"Left out: (\d \w+)", text) == ["2 winners", "2 searches", "1 checks"]
    summary, text = report(page, "mirror", "--device", "small")
    assert (len(summary["results"]), summary["trials"]) == (1, {"ok": 1})
    assert "Rocket" not in text
    assert report(page, "gemm")[0]["trials"] == {}


def test_bad_input_is_refused(db_path, page):
    before = store(db_path, RECORD).read_bytes()
    assert "another file" in refusal("report", "-o", db_path)
    assert db_path.read_bytes() == before
    assert "did you mean mirror" in refusal("report", "miror", "-o", page)
    assert "no device matches" in refusal("report", "--device", "absent", "-o", page)
    assert "cannot write" in refusal("report", "-o", page.parent)
    assert not page.exists()


def test_users_text_stays_text(db_path, page):
    fill_with_hostile_text(db_path)
    assert f"{HOSTILE} (AcmeCL)" in report(page)[1]
    assert not re.search(r"<script|<img|<link|https?:|url\(", page.read_text("utf-8"))


@pytest.mark.slow
def test_chromium_shows_it_as_text_and_fits_it_on_a_phone(db_path, page, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    fill_with_hostile_text(db_path)
    report(page)
    # Without its content policy, so that escaping alone must keep the script from running.
    bare = re.sub(r"<meta http-equiv[^>]*>", "", page.read_text("utf-8"))
    frame = tmp_path / "phone.html"
    frame.write_text(
        f"""<meta charset="utf-8"><body><iframe width="360" srcdoc="{html.escape(bare)}" onload="
        const page = this.contentDocument, root = page.documentElement;
        page.querySelectorAll('details').forEach(each => each.open = true);
        document.body.textContent = [
            page.title, page.querySelectorAll('script, img').length,
            root.scrollWidth - root.clientWidth, page.querySelector('.best').getBBox().height > 50,
            page.querySelector('h3').innerText].join('|')"></iframe>""",
        "utf-8",
    )
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--dump-dom"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    words = [chromium, *flags, f"--user-data-dir={tmp_path / 'profile'}", frame.as_uri()]
    shown = subprocess.run(words, capture_output=True, text=True, check=True, timeout=90).stdout
    assert f">Tuning report: tuning.db|0|0|true|{HOSTILE} (AcmeCL)" in html.unescape(shown)
