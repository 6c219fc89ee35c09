"""Runs a list of tasks within one budget: all that the tuning commands have in common."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

from tuner.definition.registry import builtin_kernel
from tuner.devices.device import Device
from tuner.errors import InputError, NoDeviceError, TunerError
from tuner.measure.remote import Target
from tuner.measure.workers import Limits
from tuner.text import counted
from tuner.tuning.budget import BUSY, Observer, Progress, Result, unobserved
from tuner.tuning.objective import Objective
from tuner.tuning.request import Request
from tuner.tuning.scheduler import Scheduler, TaskState, Totals, Turn
from tuner.tuning.task import Task
from tuner.tuning.task_store import TaskStore

if TYPE_CHECKING:
    from tuner.store.database import Database

_MOST_NAMED = 3
Note = Callable[[str], None]
Refuse = Callable[[InputError], None]


class Display(NamedTuple):
    """Where a campaign says what it starts or leaves out, and shows its progress."""

    note: Note
    observe: Observer


SILENT = Display(lambda text: None, unobserved)


@dataclass(frozen=True)
class Campaign:
    tasks_on: Callable[[Device, Refuse], Iterable[Task]]
    """Lists a device's tasks, and passes the reason for each that it leaves out to `Refuse`."""
    usual_seconds: float | None
    """The budget, if the request sets no limit."""
    total_seconds: bool = True
    """Whether the budget is for all the tasks together, and not for each."""
    total_trials: bool = True
    noun: str = "shape"
    """What messages call a task."""
    search: bool = True
    """False only times stored winners again."""
    tolerates_failures: bool = False
    """A task with no winner is only noted, unless no task has one."""
    announce: Callable[[], None] = lambda: None
    """Called before any work starts, once nothing can refuse the request."""


@dataclass(frozen=True)
class Report:
    """How a campaign ended."""

    campaign: Campaign
    states: Sequence[TaskState]
    """Each device's in turn, in the order in which they were listed."""

    @property
    def results(self) -> list[Result]:
        """A closing task's results take the place of those that it checked."""
        closing = (state for state in self.states if state.task.is_closing and state.results)
        checked = {task for state in closing for task in state.task.after}
        return [
            each for state in self.states if state.task not in checked for each in state.results
        ]

    @property
    def warnings(self) -> list[str]:
        warnings = [BUSY] if any(result.busy for result in self.results) else []
        searches = [state for state in self.states if not state.task.is_closing]
        if unreached := sum(state.is_unreached for state in searches):
            warnings.append(
                f"the budget is too small: it ended before {unreached} of "
                f"{counted(len(searches), self.campaign.noun)}; the same command goes on with them"
            )
        return warnings

    def raise_failures(self) -> None:
        failures = [state.failure for state in self.states if state.failure]
        if not failures or (self.campaign.tolerates_failures and self.results):
            return
        if len(failures) == 1:
            raise failures[0]
        named = list(map(str, failures[:_MOST_NAMED]))  # dozens of a model's layers may fail alike
        if others := failures[_MOST_NAMED:]:
            named.append(f"and {len(others)} more")
        raise TunerError("; ".join(named))


class Executor(Protocol):
    """Runs turns on one device, or on a fleet of them."""

    def devices(self) -> list[Device]:
        """One of each kind."""

    def prepare(self, tasks: Sequence[Task]) -> None:
        """Refuses what it cannot run, before the database is touched."""

    def started(self, tasks: Sequence[Task]) -> AbstractContextManager[object]:
        """Its processes can get ready while the database is opened."""

    def run(self, schedulers: Sequence[Scheduler], database: "Database | None") -> None: ...


def run_campaign(campaign: Campaign, request: Request, executor: Executor, note: Note) -> Report:
    effort = replace(request.search_effort(campaign.usual_seconds), search=campaign.search)
    # A preset is a depth of search, so each task gets its trials whole.
    totals = Totals(
        effort.seconds if campaign.total_seconds else None,
        request.trials if campaign.total_trials else None,
    )
    if not (lists := _task_lists(campaign, executor.devices(), note)):
        return Report(campaign, [])
    if totals.trials and totals.trials < (count := max(map(len, lists))):
        tasks = counted(count, campaign.noun)
        raise InputError(f"{totals.trials} trials cannot cover {tasks}; give {count} or more")
    all_tasks = [task for tasks in lists for task in tasks]
    executor.prepare(all_tasks)
    campaign.announce()
    with ExitStack() as resources:
        resources.enter_context(executor.started(all_tasks))
        database = None
        if request.database is not None:
            from tuner.store.database import Database

            database = resources.enter_context(Database(request.database))
        spent = time.monotonic() - request.started
        schedulers = [Scheduler(tasks, effort, totals, spent) for tasks in lists]
        for scheduler in schedulers:
            scheduler.resume(database)
        executor.run(schedulers, database)
    report = Report(campaign, [state for each in schedulers for state in each.states])
    if campaign.tolerates_failures and report.results:
        for state in report.states:
            if state.failure:
                note(f"left as it is: {state.failure}")
    return report


def _task_lists(campaign: Campaign, devices: Sequence[Device], note: Note) -> list[list[Task]]:
    """A kind of device that cannot run something must not keep the others from it."""
    refusals: list[InputError] = []
    lists = []
    for device in devices:
        try:
            lists.append(list(campaign.tasks_on(device, refusals.append)))
        except InputError as error:
            if len(devices) == 1:
                raise
            refusals.append(error)
    lists = [tasks for tasks in lists if tasks]
    if refusals and not lists and campaign.search:
        raise refusals[0]
    for reason in dict.fromkeys(map(str, refusals)):
        note(f"left out: {reason}")
    return lists


class LocalExecutor:
    """One device of this machine or behind `--via`, with one set of workers for all the tasks."""

    def __init__(self, target: Target, limits: Limits, display: Display) -> None:
        self._target, self._limits, self._display = target, limits, display

    def devices(self) -> list[Device]:
        return [self._target.description]

    def prepare(self, tasks: Sequence[Task]) -> None:
        self._backend = tasks[0].backend(self._target, self._limits)
        for task in tasks:
            Objective(task.space).check_measurable(self._backend)

    def started(self, tasks: Sequence[Task]) -> AbstractContextManager[object]:
        # A built-in kernel's stored winner may need no worker. A user's is always checked again.
        if any(builtin_kernel(task.kernel.name) is not task.kernel for task in tasks):
            self._backend.begin()
        return self._backend

    def run(self, schedulers: Sequence[Scheduler], database: "Database | None") -> None:
        [scheduler] = schedulers

        def overall(progress: Progress) -> None:
            fraction = scheduler.fraction(progress.fraction)
            self._display.observe(replace(progress, fraction=fraction))

        started = time.monotonic()
        while turn := scheduler.next_turn():
            self._display.note(turn.title)
            outcome = self._run(turn, database, overall, len(scheduler.states))
            scheduler.finish(turn, outcome, time.monotonic() - started)
            started = time.monotonic()

    def _run(
        self, turn: Turn, database: "Database | None", observe: Observer, count: int
    ) -> list[Result] | TunerError:
        """Bad input or a lost device ends the campaign. After any other failure, it goes on."""
        task = turn.task
        try:
            return task.run(self._backend, turn.effort, TaskStore(task.space, database), observe)
        except (InputError, NoDeviceError):
            raise
        except TunerError as error:
            return error if count == 1 else type(error)(f"{error} ({task.space.shape})")
