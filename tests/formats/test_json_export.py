from dataclasses import replace

from support.stored_samples import DEVICE, make_record, store

from tuner.formats.records.writing import export_json
from tuner.formats.results import result_json
from tuner.runtime.listing import read_listing

RECORDS = [
    make_record(2, replace(DEVICE, name='Radeon™ "Pro"\0'), 0.0002),
    make_record(1, n=64, mode="fancy"),
    make_record(1, n=9, pad=1),
]


def exported(path, records):
    listing = read_listing(store(path, *records))
    return "".join(export_json(listing.records, listing.fields))


def test_the_bytes_do_not_depend_on_the_order_of_tuning(tmp_path):
    assert exported(tmp_path / "a.db", RECORDS) == exported(tmp_path / "b.db", RECORDS[::-1])


def test_a_new_time_changes_one_line(tmp_path):
    retimed = [replace(RECORDS[0], time_ms=0.0003), *RECORDS[1:]]
    old, new = exported(tmp_path / "a.db", RECORDS), exported(tmp_path / "b.db", retimed)
    assert set(new.splitlines()) - set(old.splitlines()) == {'      "time_ms": 0.0003,'}
    assert '        "#if MARK == 3",' in new.splitlines()


def test_a_result_names_the_device_and_every_status():
    result = result_json(replace(make_record(), flops=10**9), {"ok": 2, "wrong": 1}, True)
    assert (result["device"], result["compute_units"], result["stale"]) == ("Rocket 9", 8, True)
    assert result["gflops"] == 2000
    others = dict.fromkeys(("build_error", "launch_error", "crash", "timeout"), 0)
    assert result["trials"] == {"ok": 2, "wrong": 1, **others}
