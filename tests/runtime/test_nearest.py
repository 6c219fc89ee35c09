"""Borrowing from other shapes and devices, and from the shipped selectors."""

from dataclasses import replace

import numpy as np
import pytest
from support.builtin_records import GPU, LAYER, builtin_record, store_builtin
from support.stored_samples import DEVICE, KERNEL, make_record, mirror_kernel, store

from tuner import lookup
from tuner.definition import Parameter
from tuner.definition.registry import builtin_kernel, builtin_kernels
from tuner.definition.space import is_valid
from tuner.runtime import shipped
from tuner.runtime.lookup import choices
from tuner.store.records import SHARED

ANY = mirror_kernel(any_shape=True, any_device=True)


def answer(db, shape, device=DEVICE, kernel=ANY):
    choice = lookup(kernel, shape, device=device, db=db)
    return choice.match, choice.params["MARK"]


def test_nearness_is_by_ratio_and_mode_and_sees_new_records(db_path):
    store(db_path, make_record(1, n=10), make_record(2, n=1000))
    assert answer(db_path, "n=90") == ("nearest", 1)
    assert answer(db_path, "n=110") == ("nearest", 2)
    store(db_path, make_record(3, n=400, mode="fancy"))
    assert answer(db_path, "n=400") == ("nearest", 2)
    assert answer(db_path, "n=900,mode=fancy") == ("nearest", 3)


def test_a_record_that_breaks_a_rule_gives_way_to_the_next_and_says_so(db_path):
    store(db_path, make_record(3, n=3), make_record(1, n=500))
    choice = lookup(ANY, "n=2", device=DEVICE, db=db_path)
    assert (choice.match, choice.params) == ("nearest", {"MARK": 1})
    passed, taken = choice.reasons
    assert passed.startswith("passed over n=3") and "rule small" in passed
    assert taken.startswith("took n=500")


def test_a_value_not_on_offer_becomes_the_closest_and_is_never_exact(db_path):
    fewer = replace(ANY.algorithms[0], parameters=[Parameter("MARK", [0, 2])])
    store(db_path, make_record(3, n=8))
    assert answer(db_path, "n=9", kernel=replace(ANY, algorithms=[fewer])) == ("nearest", 2)
    assert answer(db_path, "n=8", kernel=replace(ANY, algorithms=[fewer])) == ("default", 0)


def test_the_order_is_this_device_then_architecture_vendor_and_class(db_path):
    kin = [
        replace(DEVICE, vendor="Other", name="Class", architecture="X"),
        replace(DEVICE, name="Vendor", architecture="R8"),
        replace(DEVICE, name="Architecture"),
        DEVICE,
    ]
    store(db_path, make_record(device=replace(DEVICE, name="Processor", type="cpu")))
    assert answer(db_path, "n=8") == ("default", 0)
    for place, device in enumerate(kin):  # each closer device has a farther shape
        store(db_path, make_record(device=device, n=8 << place))
        choice = lookup(ANY, "n=8", device=DEVICE, db=db_path)
        assert choice.record.key.device == device
        assert choice.match == ("nearest" if device is DEVICE else "similar_device")
    store(db_path, make_record(n=8))
    matches = [choice.match for choice in choices(ANY, ANY.shape({"n": 8}), DEVICE, db_path)]
    assert matches == ["exact", "similar_device", "default"]  # all share one configuration


def test_no_shape_gives_the_shared_setting_before_the_largest_winner(db_path):
    shared = make_record(1, n=16)
    store(db_path, make_record(2, n=64), replace(shared, key=replace(shared.key, variant=SHARED)))
    assert answer(db_path, None) == answer(db_path, None, kernel=KERNEL) == ("exact", 1)
    assert answer(db_path, None, replace(DEVICE, driver="2")) == ("stale", 1)
    assert answer(db_path, None, replace(DEVICE, name="Kin")) == ("similar_device", 1)
    assert answer(db_path, "n=16") == ("nearest", 2)


def test_a_borrowed_convolution_is_fitted_to_the_size_and_the_window(db_path):
    store_builtin(db_path, builtin_record("convgemm", LAYER, SPLIT=5, WGD_K=9, PADB=1))
    large = LAYER | {"c": 64, "h": 112, "w": 112, "r": 5, "s": 5}
    choice, kernel = lookup("convgemm", large, device=GPU), builtin_kernel("convgemm")
    assert choice.match == "nearest" and is_valid(kernel, choice.params, kernel.shape(large), GPU)
    assert [choice.params[name] for name in ("SPLIT", "WGD_K", "PADB")] == [1, 25, 1]


@pytest.mark.parametrize("kernel", builtin_kernels(), ids=lambda kernel: kernel.name)
def test_whatever_is_borrowed_passes_the_rules(kernel, db_path):
    rng, lender = np.random.default_rng(0), replace(GPU, abilities=("images",))
    lender = replace(lender, max_image_size=(16384, 16384))
    store_builtin(db_path, builtin_record(kernel.name, kernel.default_shapes(lender)[0], lender))
    matches = set()
    for device in [lender, replace(lender, name="Small", local_mem_bytes=16384)] * 10:
        if device is lender:
            shape = kernel.shape(kernel.awkward_shape(rng), "fp32")
        choice = next(choices(kernel, shape, device, db_path))
        assert is_valid(kernel, choice.params, shape, device) and not choice.plan.obstacle(device)
        matches.add(choice.match)
    assert ("nearest" in matches) == kernel.any_shape
    kin = replace(lender, name="Kin")
    match = lookup(kernel, kernel.default_shapes(lender)[0], device=kin).match
    assert match == ("default" if kernel.name.startswith("clblast:") else "similar_device")


def test_the_users_selector_comes_before_the_shipped_one_unless_it_is_far(db_path, monkeypatch):
    monkeypatch.delenv("TUNER_SHIPPED")
    gemm = builtin_kernel("gemm")
    selectors = shipped.read_selectors(gemm, shipped.shipped_folder() / "gemm.json")["fp32"]
    known = next(each.device for each in selectors if each.device.is_cpu)
    device = replace(known, vector_bytes=32, local_mem_bytes=1 << 18)

    def origin(size, on=device):
        choice = lookup(gemm, {"m": size, "n": size, "k": size}, device=on)
        return choice.match, choice.record is not None

    assert origin(40) == ("nearest", False) and not db_path.exists()
    assert origin(40, replace(device, name="Kin")) == ("similar_device", False)
    store_builtin(db_path, builtin_record("gemm", {"m": 32, "n": 32, "k": 32}, device))
    assert (origin(40), origin(900)) == (("nearest", True), ("nearest", False))


@pytest.mark.parametrize(
    "file", sorted(shipped.shipped_folder().glob("*.json")), ids=lambda file: file.stem
)
def test_every_shipped_candidate_has_todays_parameters(file):
    kernel = builtin_kernel(file.stem)
    for precision, selectors in shipped.read_selectors(kernel, file).items():
        for candidate in (each for selector in selectors for each in selector.candidates):
            kernel.shape(candidate.shape, precision)
            names = {each.name for each in kernel.algorithm_of(candidate.params).parameters}
            assert candidate.params.keys() - {"ALGORITHM"} <= names
