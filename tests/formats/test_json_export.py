import json
from dataclasses import replace

from stored_samples import DEVICE, KERNEL, comparable, make_record, store

from tuner.definition import Device, Plan
from tuner.formats.json_export import export_json
from tuner.formats.results import result_json
from tuner.runtime.listing import read_listing
from tuner.store.records import Key, Record

RECORDS = [
    make_record(2, replace(DEVICE, name='Radeon™ "Pro"\0'), 0.0002),
    make_record(1, n=64, mode="fancy"),
    make_record(1, n=9, pad=1),
]


def exported(path, records):
    listing = read_listing(store(path, *records))
    return export_json(listing.records, listing.fields)


def test_the_bytes_do_not_depend_on_the_order_of_tuning(tmp_path):
    assert exported(tmp_path / "a.db", RECORDS) == exported(tmp_path / "b.db", RECORDS[::-1])


def test_every_record_can_be_rebuilt_from_the_export(tmp_path):
    document = json.loads(exported(tmp_path / "a.db", RECORDS))
    assert (document["format"], document["version"]) == ("opencl-tuner-records", 1)
    assert [f["name"] for f in document["kernels"][0]["fields"]] == [f.name for f in KERNEL.fields]
    devices = {device["key"]: device for device in document["devices"]}
    sources = {source["hash"]: source["text"] for source in document["sources"]}
    for item, original in zip(document["records"], RECORDS, strict=True):
        device = Device.from_json({**devices[item.pop("device")], "driver": item.pop("driver")})
        key = Key(*map(item.pop, ("kernel", "precision", "shape")), device, item.pop("variant"))
        item["plan"] = Plan.from_json(item["plan"], sources)
        item |= {name: tuple(item[name]) for name in ("time_ci_ms", "samples_ms")}
        assert comparable(Record(key, **item)) == comparable(original)


def test_a_result_names_the_device_and_every_status():
    result = result_json(replace(make_record(), flops=10**9), {"ok": 2, "wrong": 1}, True)
    assert (result["device"], result["compute_units"], result["stale"]) == ("Rocket 9", 8, True)
    assert result["gflops"] == 2000
    others = dict.fromkeys(("build_error", "launch_error", "crash", "timeout"), 0)
    assert result["trials"] == {"ok": 2, "wrong": 1, **others}
