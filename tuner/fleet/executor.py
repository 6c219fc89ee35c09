"""Runs a campaign's turns on the devices that are free, and again when a job is lost."""

import pickle
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from tuner.definition.kernel import Kernel
from tuner.devices.device import Device
from tuner.devices.discovery import is_index, names_device
from tuner.errors import InputError, NoDeviceError, TunerError
from tuner.fleet.assignment import Assignment
from tuner.fleet.job import Call, PackedKernel
from tuner.fleet.link import Fleet, Link, LostError, Slot
from tuner.measure.workers import Limits
from tuner.store.database import Database
from tuner.text import counted
from tuner.tuning.budget import Progress, Result
from tuner.tuning.campaign import Display
from tuner.tuning.scheduler import Scheduler
from tuner.tuning.task import Task

_SECONDS_BETWEEN_SURVEYS = 3.0
_PATIENCE_SECONDS = 60.0
_MOST_LOSSES = 4
_MOST_THREADS = 1024


@dataclass
class _Agent:
    """With no assignment it is being stopped, and still holds the hardware."""

    slot: Slot
    link: Link
    assignment: Assignment | None = None


class FleetExecutor:
    """Threads only wait for agents; the calling thread does all that touches the database.

    `choice` is `all`, or part of the name of the devices to use.
    """

    def __init__(self, fleet: Fleet, choice: str, limits: Limits, display: Display) -> None:
        self._fleet, self._choice, self._limits = fleet, choice.strip(), limits
        self._note, self._observe = display
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "fleet")
        self._kernels: dict[Kernel, PackedKernel] = {}
        self._awaited: dict[Future[Any], _Agent] = {}
        self._agents: list[_Agent] = []
        self._lost: list[Assignment] = []
        self._broken: dict[Slot, str] = {}
        self._survey: Future[list[Slot]] | None = None
        self._slots, self._surveyed = fleet.slots(), time.monotonic()

    def devices(self) -> list[Device]:
        kinds = list({slot.device.key: slot.device for slot in self._slots}.values())
        if self._choice.lower() == "all":
            return kinds
        chosen = [kind for kind in kinds if names_device(self._choice, kind)]
        if is_index(self._choice) or not chosen:  # an index means another device on each worker
            raise InputError(
                f"no device of the cluster is named {self._choice!r}; give part of a name: "
                + ", ".join(kind.label for kind in kinds)
            )
        return chosen

    def prepare(self, tasks: Sequence[Task]) -> None:
        is_far = any(slot.worker for slot in self._slots)
        for kernel in dict.fromkeys(task.kernel for task in tasks):
            self._kernels[kernel] = PackedKernel.of(kernel, is_for_other_machines=is_far)

    def started(self, tasks: Sequence[Task]) -> AbstractContextManager[object]:
        return nullcontext()  # an agent starts when it gets a task

    def run(self, schedulers: Sequence[Scheduler], database: Database | None) -> None:
        assert database is not None
        self._database = database
        self._schedulers = {each.device.key: each for each in schedulers}
        self._last_seen = dict.fromkeys(self._schedulers, time.monotonic())
        try:
            while self._has_waiting() or self._awaited:
                self._assign()
                if not self._awaited:
                    time.sleep(0.1)
                for future in wait(self._awaited, 1.0, FIRST_COMPLETED).done:
                    self._attend(self._awaited.pop(future), future)
                self._look_around()
                self._observe(self._progress())
        finally:
            for agent in self._agents:
                self._threads.submit(agent.link.close)
                if agent.assignment is not None:
                    agent.assignment.interrupt()
            self._threads.shutdown()

    def _has_waiting(self) -> bool:
        return bool(self._lost) or any(each.has_waiting for each in self._schedulers.values())

    def _progress(self) -> Progress:
        running = [agent.assignment for agent in self._agents if agent.assignment]
        fractions = [each.fraction() for each in self._schedulers.values()]
        stage = f"{counted(len(running), 'device')} at work"
        trials = [trial for each in running for trial in each.new_trials.values()]
        return Progress(stage, sum(fractions) / len(fractions), trials, len(running) == 1)

    def _assign(self) -> None:
        for slot in self._slots:
            is_free = not any(slot.disturbs(agent.slot) for agent in self._agents)
            if is_free and (assignment := self._next_assignment(slot)):
                self._agents.append(agent := _Agent(slot, self._fleet.connect(slot)))
                self._start(agent, assignment)

    def _next_assignment(self, slot: Slot) -> Assignment | None:
        scheduler = self._schedulers.get(slot.device.key)
        if scheduler is None or slot in self._broken:
            return None
        for assignment in self._lost:
            if assignment.scheduler is scheduler:
                self._lost.remove(assignment)
                return assignment
        turn = scheduler.next_turn()
        return Assignment(scheduler, turn) if turn else None

    def _start(self, agent: _Agent, assignment: Assignment) -> None:
        turn, worker = assignment.turn, agent.slot.worker
        self._note(f"{turn.title} at {worker}" if worker else turn.title)
        kernel = self._kernels[turn.task.kernel]
        job = assignment.start(agent.slot, self._database, kernel, self._limits)
        agent.assignment = assignment
        self._send(agent, pickle.dumps(job))

    def _send(self, agent: _Agent, message: bytes | None) -> None:
        self._awaited[self._threads.submit(agent.link.exchange, message)] = agent

    def _attend(self, agent: _Agent, future: Future[Any]) -> None:
        if (assignment := agent.assignment) is None:
            self._agents.remove(agent)
            return
        try:
            received = future.result()
        except LostError as error:
            self._slots = [slot for slot in self._slots if slot.worker != agent.slot.worker]
            self._retry(assignment, str(error))
            self._stop(agent)
            return
        if received is None:
            self._send(agent, None)
        elif isinstance(message := pickle.loads(received), Call):
            self._send(agent, pickle.dumps(assignment.answer(message)))
        else:
            self._conclude(assignment, agent.slot, message)
            if following := self._next_assignment(agent.slot):
                self._start(agent, following)
            else:
                self._stop(agent)

    def _conclude(
        self, assignment: Assignment, slot: Slot, outcome: list[Result] | TunerError
    ) -> None:
        if isinstance(outcome, NoDeviceError):
            self._broken[slot] = str(outcome)
            self._retry(assignment, str(outcome))
        else:
            assignment.end(outcome)

    def _retry(self, assignment: Assignment, why: str) -> None:
        assignment.lose()
        self._last_seen[assignment.scheduler.device.key] = time.monotonic()
        if assignment.losses >= _MOST_LOSSES:
            assignment.end(TunerError(f"it was lost {assignment.losses} times in a row: {why}"))
        else:
            self._note(f"lost {assignment}: {why}; it resumes from its stored trials")
            self._lost.append(assignment)

    def _stop(self, agent: _Agent) -> None:
        agent.assignment = None
        self._awaited[self._threads.submit(agent.link.close)] = agent

    def _look_around(self) -> None:
        if self._survey is None:
            if self._has_waiting() and time.monotonic() > self._surveyed + _SECONDS_BETWEEN_SURVEYS:
                self._survey = self._threads.submit(self._fleet.slots)
        elif self._survey.done():
            self._slots, self._surveyed = self._survey.result(), time.monotonic()
            self._survey = None
            for kind, scheduler in self._schedulers.items():
                if reason := self._why_gone(kind):
                    scheduler.give_up(reason)
                    for assignment in [each for each in self._lost if each.scheduler is scheduler]:
                        self._lost.remove(assignment)
                        assignment.end(TunerError(reason))

    def _why_gone(self, kind: str) -> str | None:
        """A kind of device that has left gets a while to return; one that is broken does not."""
        slots = [slot for slot in self._slots if slot.device.key == kind]
        if slots and all(slot in self._broken for slot in slots):
            return self._broken[slots[0]]
        if slots or any(agent.slot.device.key == kind for agent in self._agents):
            self._last_seen[kind] = self._surveyed
        elif self._surveyed > self._last_seen[kind] + _PATIENCE_SECONDS:
            return "no such device is left; the same command resumes"
        return None
