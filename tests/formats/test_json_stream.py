"""A large export is read piece by piece, and gives what a whole file would."""

import json

import pytest

from tuner.errors import InputError
from tuner.formats import json_text


def members(text):
    chunks = (text[at : at + 7] for at in range(0, len(text), 7))
    return list(json_text.JsonStream(chunks, "big.json").members("items"))


def test_values_keep_their_types_and_their_digits():
    items = [2**64 - 1, -(2**63), 0.1, 64.0, 5e-324, "é\U0001f600", None, {"a": [[], {}, True]}]
    found = members(json.dumps({"first": [1, 2], "items": items, "last": {}}))
    expected = [("first", [1, 2]), *(("items", each) for each in items), ("last", {})]
    assert repr(found) == repr(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"items": [{"a": 1, "a": 2}]}', "has 'a' twice"),
        ('{"items": [NaN]}', "not valid JSON"),
        ('{"items": [1e99999999999999999999]}', "not valid JSON"),
        ('{"items": [1, 2', "not valid JSON"),
        ('{"items": []} {}', "not valid JSON"),
        ('{"items": 3}', "items is no list"),
        ("[]", "it is no object"),
        ('{"items": ' + "[" * 5000, "nested past the limit"),
    ],
    ids=range(8),
)
def test_damage_gets_one_line(text, cause):
    with pytest.raises(InputError, match=cause) as caught:
        members(text)
    assert "\n" not in str(caught.value)


def test_the_limits_hold_for_each_piece(monkeypatch):
    monkeypatch.setattr(json_text, "MAX_VALUES", 20)
    monkeypatch.setattr(json_text, "MAX_BYTES", 200)
    assert len(members(json.dumps({"items": [[0] * 10] * 50}))) == 50
    with pytest.raises(InputError, match="20 JSON values"):
        members(json.dumps({"items": [[0] * 30]}))
    with pytest.raises(InputError, match=r"a part of big\.json is over the limit"):
        members(json.dumps({"items": ["x" * 300]}))
