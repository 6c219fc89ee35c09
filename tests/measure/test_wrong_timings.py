import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import planted
from support.planted import N, source, trial_of, tune_kernel, tune_text
from support.searching import tune as tune_space

from tuner.definition import Algorithm, Buffer, Parameter, Plan, Step
from tuner.measure.clock import Clock, calibrate
from tuner.measure.race import race
from tuner.measure.recorded import RecordedBackend, Timings, recorded_plan
from tuner.measure.statistics import estimate
from tuner.tuning.budget import Effort
from tuner.tuning.simulation import RecordedSpace

on_device = pytest.mark.device


@on_device
@pytest.mark.real_clock
def test_an_empty_kernel_has_a_time_above_zero():
    text = "__kernel void twice(__global const float *x, __global float *y) {}"
    best = tune_text(text, expected={1: 0 * planted.X})
    assert 0 < best.record.time_ci_ms[0] <= best.time_ms <= best.record.time_ci_ms[1]


@on_device
@pytest.mark.parametrize("worker", ["ZeroClock", "SlowClock"])
def test_a_broken_event_clock_gives_way_to_the_wall_clock(worker):
    # Real times, as the wall clock is under test, but a hundred times apart.
    best = tune_kernel(planted.kernel(source(delay="P == 3 ? 0 : 50000"), (1, 3)), worker=[worker])
    assert (best.params, best.record.timing_method) == ({"P": 3}, "wall")
    assert best.time_ms > 0


@on_device
def test_a_lucky_trial_loses_the_race():
    best = tune_kernel(planted.kernel(source(delay="0"), (1, 3, 4)), worker=["LuckyStreak"])
    assert best.params == {"P": 3}


@on_device
def test_a_device_that_slows_down_mid_run_still_crowns_the_true_winner():
    # By the raw clock P=3 takes 1.2 times as long as P=1, and by the truth 0.6 times.
    definition = planted.kernel(source(delay="0"), (1, 3))
    best = tune_kernel(definition, worker=["Throttled"])
    assert best.params == {"P": 3}
    assert trial_of(best, 3).time_ms < trial_of(best, 1).time_ms


@on_device
@pytest.mark.real_clock
def test_every_step_of_a_plan_is_timed():
    def plan(c, shape, device):
        args = [Buffer("x"), Buffer("y")]
        steps = [
            Step(
                source(delay="P == 1 ? 90000 : P == 4 ? 3000 : 0"),
                "twice",
                args,
                (N,),
                (16,),
                [f"-DP={p}"],
            )
            for p in (1, 2, 4)
        ]
        return Plan(steps[:2] if c.P == 1 else steps[2:])

    # P=1 ends on the quickest step, after the slowest. P=4 is the default, which noise cannot oust.
    definition = planted.kernel("", algorithms=[Algorithm([Parameter("P", [4, 1])], plan)])
    assert tune_kernel(definition).params == {"P": 4}


@on_device
def test_the_default_is_kept_when_tuning_only_makes_things_slower(tune, tmp_path):
    file = planted.definition_file(tmp_path, source(delay="0"), (1, 5))
    done = tune(file, *planted.via("Scripted"))
    assert "winner 1: P=1" in done.stdout and "1.00x" in done.stdout
    assert "the default is kept" in done.stderr


@on_device
def test_a_default_that_met_no_rival_is_not_said_to_have_won(tune, tmp_path):
    file = planted.definition_file(tmp_path, source(delay="0"), (1, 2, 3))
    done = tune(file, "--budget", "0.000001s")
    assert "only the default tried; raise --budget" in done.stderr
    assert "beat the default" not in done.stderr


def test_a_sound_clock_charges_the_launch_gap_for_each_later_step():
    clock = calibrate(lambda schedule: [(1.0, 1.25) for _ in schedule])
    assert clock == Clock("event", 0.25)
    assert clock.milliseconds((2.0, 9.0), steps=3) == 2.5


def test_a_busy_host_does_not_inflate_the_launch_gap():
    stalls = iter([0.0] * 4 + [0.07, 0.13, 0.06, 0.0, 0.2, 0.09] + [0.05, 0.0] * 20)

    def reading(plan):
        event = plan.steps[0].args[1].values[0] * 1e-5
        return event, max(event + 0.005, 0.12) + next(stalls)  # queueing takes the host 0.12 ms

    clock = calibrate(lambda schedule: [reading(plan) for plan, _ in schedule])
    assert clock.launch_gap_ms == pytest.approx(0.005)


@pytest.mark.parametrize(("slow_ms", "rounds"), [(4.0, 16), (1.1, 8)])
def test_a_race_that_is_out_of_time_goes_on_only_for_a_large_gap(slow_ms, rounds):
    slow, fast = recorded_plan({"P": 1}), recorded_plan({"P": 2})
    fast_times = iter([1.0, 9.0] + [1.0] * 50)  # another program takes the device once

    def times(schedule):
        return [next(fast_times) if plan is fast else slow_ms for plan, _ in schedule]

    first, second = race(times, [(slow, 1), (fast, 1)], seconds=0)
    assert (first.plan, len(first.samples)) == (fast, rounds)
    assert first.beats(second) == (slow_ms == 4.0)


def test_a_beaten_default_stays_out_though_the_winner_stalled_in_its_rounds():
    rows = [({"P": p}, time_ms, "ok") for p, time_ms in ((1, 2.0), (2, 1.0), (3, 0.9))]
    stalling = recorded_plan({"P": 3}).hash
    first_heat = iter([0.99, 9.0, *[1.01] * 6])

    class Disturbed(RecordedBackend):
        def time(self, schedule):
            times = super().time(schedule)
            if len({plan.hash for plan, _ in schedule}) < 3 or len(schedule) == 3:
                return times
            pairs = zip(schedule, times, strict=True)
            return [next(first_heat) if plan.hash == stalling else ms for (plan, _), ms in pairs]

    space = RecordedSpace([params for params, _, _ in rows])
    best = tune_space(space, Disturbed(Timings(rows)), Effort(trials=3))
    assert space.default == {"P": 1} and next(first_heat, None) is None
    assert best.params == {"P": 3}


def test_the_interval_is_the_sign_tests():
    assert (estimate(range(1, 21)).low, estimate(range(1, 21)).high) == (6, 15)
    assert estimate([1, 2, 3, 4, 5]).high == float("inf")


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.floats(1e-3, 1e3), min_size=6, max_size=80))
def test_the_interval_holds_the_median_and_widens_with_confidence(samples):
    usual, strict = estimate(samples), estimate(samples, risk=0.001)
    assert strict.low <= usual.low <= usual.median <= usual.high <= strict.high
