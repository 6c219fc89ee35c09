import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.toy_searches import space_of

from tuner import InputError
from tuner.definition import Algorithm, Config, Parameter, Rule
from tuner.definition.space import census

RULES = [
    Rule("nonzero", lambda c, s, d: c.A != 0, "A divides"),
    Rule("divides", lambda c, s, d: c["B"] % c["A"] == 0),
    Rule("either", lambda c, s, d: c.B > 2 or c.C > 1),
    Rule("total", lambda c, s, d: sum({**c}.values()) < 12),
]
values = st.lists(st.integers(0, 8), min_size=1, max_size=5, unique=True)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(values, values, values)
def test_the_census_agrees_with_asking_every_rule_about_every_configuration(a, b, c):
    parameters = [Parameter("A", a), Parameter("B", b), Parameter("C", c)]
    counted = census(space_of(Algorithm(parameters, None, RULES)).grids[0])
    configs = (Config(dict(zip("ABC", row, strict=True))) for row in itertools.product(a, b, c))
    broken = [next((r for r in RULES if not r.holds(each, None, None)), None) for each in configs]
    assert counted.valid == broken.count(None)
    assert counted.rejected == [broken.count(rule) for rule in RULES]


def test_a_huge_space_is_estimated():
    parameters = [Parameter(name, range(10)) for name in "ABCDEFGHIJKL"]
    counted = census(space_of(Algorithm(parameters, None, RULES[:1])).grids[0])
    assert not counted.exact and counted.valid == pytest.approx(9e11, rel=0.01)


def test_a_default_that_breaks_a_rule_moves_to_the_nearest_valid_one():
    assert space_of(Algorithm([Parameter("A", range(5))], None, RULES[:1])).default == {"A": 1}


def test_rules_that_leave_nothing_are_named():
    with pytest.raises(InputError, match=r"no configuration of toy: nonzero \(A divides\)"):
        _ = space_of(Algorithm([Parameter("A", [0])], None, RULES[:1])).default


def test_a_rule_that_reads_no_parameter_is_named():
    with pytest.raises(InputError, match="reads A, which is no parameter"):
        _ = space_of(Algorithm([Parameter("Z", [0])], None, RULES[:1])).default


def test_narrowing_picks_the_algorithms_that_have_the_parameter():
    algorithms = [
        Algorithm([Parameter("A", [1, 2, 4])], None, name="wide", suits=lambda s, d: False),
        Algorithm([Parameter("B", [1, 2])], None, name="narrow"),
    ]
    assert space_of(*algorithms).default == {"ALGORITHM": "narrow", "B": 1}
    assert space_of(*algorithms, narrowing={"a": ["4", "2"]}).default == {
        "ALGORITHM": "wide",
        "A": 2,
    }
    for narrowing, message in [
        ({"A": [3]}, "unknown value of A"),
        ({"Z": [1]}, "unknown parameter"),
        ({"A": [1], "B": [1]}, "no one algorithm"),
    ]:
        with pytest.raises(InputError, match=message):
            space_of(*algorithms, narrowing=narrowing)


def test_a_list_of_algorithms_may_name_one_that_the_shape_lacks():
    algorithms = [
        Algorithm([Parameter("A", [1])], None, name="general"),
        Algorithm([Parameter("B", [1])], None, name="special", offered=lambda s, d: False),
    ]
    space = space_of(*algorithms, narrowing={"ALGORITHM": ["special", "general"]})
    assert space.default == {"ALGORITHM": "general", "A": 1}
    with pytest.raises(InputError, match=r"ALGORITHM=special does not run .* add one of: general"):
        space_of(*algorithms, narrowing={"ALGORITHM": ["special"]})
