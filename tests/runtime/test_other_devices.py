"""A user's kernel gets another device's winner only if its definition allows that."""

from dataclasses import replace

import numpy as np
import pytest
from support.stored_samples import DEVICE, KERNEL, make_record, mirror_kernel, store

import tuner
from tuner.definition.space import Space
from tuner.formats.cpp.header import resolve_shapes
from tuner.runtime.listing import read_listing
from tuner.store.records import Variant
from tuner.tuning.warm_start import borrowed_winners

KIN = replace(DEVICE, implementation="OtherCL")


@pytest.mark.parametrize("any_shape", [False, True])
@pytest.mark.parametrize("variant", ["", "shared", "cold"])
@pytest.mark.parametrize("shape", ["n=8", "n=9", None])
def test_no_kind_of_record_is_lent(db_path, any_shape, variant, shape):
    record = make_record(2)
    store(db_path, replace(record, key=replace(record.key, variant=Variant.parse(variant))))
    choice = tuner.lookup(mirror_kernel(any_shape=any_shape), shape, device=KIN)
    assert (choice.match, choice.params) == ("default", {"MARK": 0})
    assert "any_device=True" in choice.reasons[0]
    lending = mirror_kernel(any_shape=True, any_device=True)
    assert tuner.lookup(lending, shape, device=KIN).params == {"MARK": 2}


def test_an_export_resolves_shapes_by_the_same_rule(db_path, tmp_path):
    store(db_path, make_record(2), make_record(1, KIN, n=64))
    (tmp_path / "shapes.csv").write_text("n\n8\n")
    for kernel, match in ((KERNEL, "default"), (mirror_kernel(any_device=True), "similar_device")):
        [found] = resolve_shapes(kernel, tmp_path / "shapes.csv", read_listing(db_path), db_path)
        assert (found.key.device, found.choice.match) == (KIN, match)


def test_a_search_still_tries_it_since_it_checks_it(db_path):
    store(db_path, make_record(2))
    assert borrowed_winners(Space(KERNEL, KERNEL.shape("n=8"), KIN), db_path)[0] == {"MARK": 2}


@pytest.mark.slow
@pytest.mark.device
def test_a_lookup_by_name_follows_the_last_run():
    for any_device, match in ((False, "default"), (True, "similar_device"), (False, "default")):
        result = tuner.tune_source(
            "kernel void one(global int* y) { y[get_global_id(0)] = P; }",
            "one",
            name="one",
            params={"P": [0, 1]},
            args=[np.zeros(8, np.int32)],
            expected={0: np.ones(8, np.int32)},
            grid=lambda: (8, None),
            any_device=any_device,
        )
        choice = tuner.lookup("one", device=replace(result.record.key.device, name="Kin"))
        assert (choice.match, choice.params) == (match, {"P": int(any_device)})
