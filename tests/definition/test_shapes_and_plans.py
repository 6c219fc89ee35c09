import json

import pytest

from tuner import InputError
from tuner.definition import (
    Buffer,
    Constant,
    Field,
    Image,
    Local,
    Plan,
    Scalar,
    Scratch,
    Shape,
    Step,
    load_source,
)
from tuner.definition.shape import parse_pairs

FIELDS = [
    Field("n"),
    Field("pad_h", 0, 0, group="pad"),
    Field("pad_w", 0, 0, group="pad"),
    Field("op", "add", choices=("add", "mul")),
]


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("n=2,pad=0,op=add", {"n": 2}),
        ("pad_w=1; pad_h = 1, N=2.0", {"n": 2, "pad": 1}),
        ("n=2,pad=1,pad_w=0,op=MUL", {"n": 2, "pad_h": 1, "op": "mul"}),
    ],
)
def test_a_shape_has_one_spelling(text, canonical):
    assert Shape(FIELDS, parse_pairs(text), "fp32").canonical == canonical


@pytest.mark.parametrize(
    "text", ["", "n=0", "n=1.5", "n=1.000", "n", "n=1,n=2", "n=1,m=1", "n=1e3"]
)
def test_a_doubtful_shape_is_refused(text):
    with pytest.raises(InputError):
        Shape(FIELDS, parse_pairs(text), "fp32")


def plan_of(source="kernel", **changes):
    args = [Buffer("x"), Scalar("a"), Constant("int32", (1, 2)), Scratch("s", 8), Local(4)]
    step = {"args": [*args, Image("i", 2, 3)], "global_size": (130,), "local_size": (16,)}
    return Plan([Step(source, "entry", **step | changes)], ["images"])


def test_a_plan_survives_json():
    plan = plan_of()
    again = Plan.from_json(json.loads(json.dumps(plan.to_json())), plan.sources)
    assert (again.hash, again.steps[0].global_size) == (plan.hash, (144,))


def test_the_hash_ignores_comments_and_nothing_else():
    assert plan_of("/* why */ kernel // note\n\n").hash == plan_of().hash
    different = [plan_of(), plan_of('"//a"'), plan_of('"//b"'), plan_of(local_size=(8,))]
    different += [plan_of(options=["-DA=1"]), plan_of(args=[])]
    assert len({plan.hash for plan in different}) == len(different)


def test_includes_are_written_out_with_their_own_line_numbers(tmp_path):
    (tmp_path / "part.h").write_bytes(b'\xef\xbb\xbfpart\r\n#include "main.cl"')
    (tmp_path / "main.cl").write_text('first\n#include "part.h"\nlast')
    lines = [
        '#line 1 "main.cl"',
        "first",
        '#line 1 "part.h"',
        "part",
        "",
        '#line 3 "main.cl"',
        "last",
    ]
    assert load_source(tmp_path / "main.cl").split("\n") == lines
