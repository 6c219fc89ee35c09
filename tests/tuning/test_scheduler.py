"""The scheduler alone: no task runs, and each is said to have taken the time that it was given."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import planted
from support.stored_samples import make_record
from support.toy_searches import DEVICE

from tuner.errors import TunerError
from tuner.tuning.budget import Effort, Result
from tuner.tuning.scheduler import Scheduler, Totals
from tuner.tuning.task import Task

KERNEL = planted.kernel(planted.source())
TASK = Task(KERNEL, {KERNEL.shape({}): 1.0}, DEVICE)
WEIGHTS = st.lists(st.floats(1e-3, 1e3), min_size=1, max_size=8)


def weighing(*weights):
    return [replace(TASK, weight=weight) for weight in weights]


def run(tasks, budget, spent=lambda given: given, devices=1):
    """The seconds that each task was given, in the order in which they started."""
    scheduler, shares, running = Scheduler(tasks, Effort(), Totals(budget)), {}, []
    scheduler.resume(None)
    while True:
        while len(running) < devices and (turn := scheduler.next_turn()):
            assert not any(each.state.task in turn.task.after for each in running)
            shares[turn.state.task] = turn.effort.seconds
            running.append(turn)
        if not running:
            return shares, scheduler.states
        turn = running.pop(0)
        scheduler.finish(turn, [Result(make_record(), [])], spent(turn.effort.seconds))


def test_the_costliest_task_comes_first_and_gets_most_of_the_budget():
    tasks = weighing(1, 90, 9)
    shares, _ = run(tasks, 120)
    assert list(shares) == [tasks[1], tasks[2], tasks[0]]
    assert list(shares.values()) == pytest.approx([103.75, 12.625, 3.625])


def test_time_that_a_task_leaves_goes_to_the_rest():
    shares, _ = run(weighing(1, 1, 1), 6000, spent=lambda given: 0)
    assert list(shares.values()) == pytest.approx([2000, 3000, 6000])


def test_tasks_that_overrun_cost_the_last_ones_their_turn_but_not_the_closing_one():
    tasks = weighing(3, 2, 1)
    closing = replace(TASK, after=tasks, is_closing=True)
    shares, states = run([*tasks, closing], 20, spent=lambda given: 11)
    assert list(shares) == [*tasks[:2], closing]
    assert [state.is_unreached for state in states] == [False, False, True, False]


def test_a_task_whose_predecessor_failed_still_runs():
    [first] = weighing(1)
    scheduler = Scheduler([first, replace(TASK, after=[first])], Effort(), Totals())
    turn = scheduler.next_turn()
    assert scheduler.next_turn() is None
    scheduler.finish(turn, TunerError("no winner"), 1.0)
    assert scheduler.next_turn().task.after == [first]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(WEIGHTS, st.floats(1, 1e4), st.integers(1, 3), st.randoms(use_true_random=False))
def test_the_shares_add_up_and_each_task_waits_for_those_it_needs(weights, budget, devices, random):
    tasks = []
    for weight in weights:
        after = [each for each in tasks if random.random() < 0.3]
        tasks.append(replace(TASK, weight=weight, after=after))
    shares, _ = run(tasks, budget, devices=devices)
    order = list(shares)
    assert sum(shares.values()) == pytest.approx(budget) and len(order) == len(tasks)
    assert all(order.index(each) < order.index(task) for task in tasks for each in task.after)
