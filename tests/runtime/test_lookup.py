import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support import stored_samples
from support.stored_samples import DEVICE, KERNEL, SOURCE, make_record, mirror_kernel, store

import tuner
from tuner import InputError, lookup
from tuner.definition.registry import find_kernel, location_of
from tuner.runtime.listing import read_listing

UPDATED = replace(DEVICE, driver="2.0")


@pytest.fixture
def db(tmp_path):
    records = make_record(1, n=8, pad=1), make_record(2, n=64)
    return store(tmp_path / "t.db", *records, location=stored_samples.__file__)


def answer(db, kernel=KERNEL, shape="n=8,pad=1", device=DEVICE):
    choice = lookup(kernel, shape, device=device, db=db)
    return choice.match, choice.params["MARK"]


def test_any_spelling_of_the_shape_or_the_kernel_is_exact(db):
    assert answer(db, shape={"pad_w": 1, "N": 8, "pad_h": "1", "mode": "plain"}) == ("exact", 1)
    assert answer(db, "mirror") == answer(db, stored_samples.__file__) == ("exact", 1)


def test_a_changed_source_or_driver_is_stale_but_a_comment_is_not(db):
    assert answer(db, mirror_kernel(SOURCE.replace("2 *", "3 *"))) == ("stale", 1)
    assert answer(db, device=UPDATED) == ("stale", 1)
    assert answer(db, mirror_kernel(SOURCE + "// why")) == ("exact", 1)


def test_a_users_kernel_lends_only_to_the_shape_that_it_passed_on(db):
    smaller = replace(DEVICE, compute_units=4)
    assert answer(db, shape="n=9") == answer(db, shape="n=9", device=smaller) == ("default", 0)
    lending = mirror_kernel(any_device=True)
    assert answer(db, lending, "n=9", smaller) == ("default", 0)
    assert answer(db, lending, device=smaller) == ("similar_device", 1)
    assert answer(db, lending, device=replace(DEVICE, name="Other", type="cpu")) == ("default", 0)


def test_parameters_that_the_rules_now_reject_are_not_offered(db):
    store(db, make_record(2, n=1))
    assert answer(db, shape="n=1") == ("default", 0)


def test_no_shape_gives_the_largest_winner(db):
    assert answer(db, mirror_kernel(any_shape=True), None) == ("nearest", 2)
    store(db, make_record(3, n=128, mode="fancy"))  # a shape that the next kernel cannot read
    assert answer(db, mirror_kernel(any_shape=True, fields=KERNEL.fields[:3]), None)[1] == 2
    assert answer(db, KERNEL, None) == ("nearest", 3)


def test_a_missing_database_gives_the_default_and_is_not_created(tmp_path):
    assert answer(tmp_path / "none" / "t.db") == ("default", 0)
    assert not (tmp_path / "none").exists()


def test_unknown_names_are_refused(db):
    with pytest.raises(InputError, match="unknown kernel 'mirrors'"):
        answer(db, "mirrors")
    with pytest.raises(InputError, match="unknown shape field 'm'"):
        answer(db, shape="m=1")
    with pytest.raises(InputError, match="did you mean mirror"):
        read_listing(db, "mirrors")


def test_a_listing_marks_what_is_stale_today(db):
    older = make_record(n=9, kernel=mirror_kernel(SOURCE.replace("2 *", "3 *")))
    store(db, older, location=location_of(find_kernel(stored_samples.__file__)))
    assert [stale for _, stale in read_listing(db).judged()] == [False, False, True]
    store(db, make_record(n=64, device=UPDATED), location="gone.py")
    assert [stale for _, stale in read_listing(db, "mirror", "rocket").judged()] == [
        False,
        True,
        True,
    ]


def test_a_listing_judges_merged_records_by_the_definition_that_is_named(tmp_path):
    older = make_record(n=9, kernel=mirror_kernel(SOURCE.replace("2 *", "3 *")))
    db = store(tmp_path / "t.db", make_record(n=8), older, location="elsewhere/gone.py")
    listing = read_listing(db, stored_samples.__file__)
    assert [stale for _, stale in listing.judged()] == [False, True]


def test_the_runtime_imports_none_of_the_tuning_stack(db):
    script = (
        "import sys, tuner; tuner.ops.convgemm;"
        "tuner.lookup('convgemm', 'n=1,c=1,h=1,w=1,k=1,r=1,s=1');"
        "print([m for m in ('optuna', 'pandas', 'sqlalchemy', 'alembic') if m in sys.modules])"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script], env={**os.environ, "TUNER_DB": str(db)}, text=True
    )
    assert output == "[]\n"


@pytest.mark.parametrize("shape", [8, [8], ("n", 8), b"n=8", np.arange(3), {8: 8}, "n", [None]])
def test_what_is_no_shape_is_refused_by_every_function(shape):
    with pytest.raises(InputError, match="shape"):
        lookup(KERNEL, shape, device=DEVICE)
    with pytest.raises(InputError, match="shape"):
        tuner.tune_kernel(KERNEL, shape)
    with pytest.raises(InputError, match="shape"):
        tuner.tune_source("", "f", params={}, args=[], grid=lambda: (1, 1), shapes=shape)


@pytest.mark.slow
@pytest.mark.device
@pytest.mark.parametrize("shapes", ["n=8", ["n=8"], iter([{"n": 8}])])
def test_tune_kernel_takes_shapes_as_a_lookup_does(shapes):
    kernel = mirror_kernel(inputs=lambda shape, rng: {"x_offset": 0, "y_offset": 0})
    [result] = tuner.tune_kernel(kernel, shapes, trials=1)
    assert result.record.key.shape == {"n": 8}
