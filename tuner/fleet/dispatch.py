"""Hands tasks to the devices that are free, and again when a job is lost."""

import pickle
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

from tuner.errors import NoDeviceError
from tuner.fleet.job import Call
from tuner.fleet.link import Fleet, Link, LostError, Slot
from tuner.fleet.task import Task
from tuner.store.database import Database
from tuner.tuning.budget import Result

_SECONDS_BETWEEN_SURVEYS = 3.0
_PATIENCE_SECONDS = 60.0
_MOST_LOSSES = 4
_MOST_THREADS = 1024


@dataclass
class _Busy:
    """With no task, its agent is being stopped, and still holds the hardware."""

    slot: Slot
    link: Link
    task: Task | None = None


class Dispatcher:
    """Threads only wait for agents; the calling thread does all that touches the database."""

    def __init__(self, fleet: Fleet, database: Database, note: Callable[[str], None]) -> None:
        self._fleet, self._database, self._note = fleet, database, note
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "fleet")
        self._busy: dict[Future[Any], _Busy] = {}
        self._open: list[_Busy] = []
        self._waiting: list[Task] = []
        self._slots: list[Slot] = []
        self._broken: dict[Slot, str] = {}
        self._last_seen: dict[str, float] = {}
        self._survey: Future[list[Slot]] | None = None
        self._surveyed = 0.0

    def run(self, tasks: Sequence[Task], observe: Callable[[], None] = lambda: None) -> None:
        """Gives every task its outcome."""
        self._waiting = list(tasks)
        self._last_seen = {task.space.device.key: time.monotonic() for task in tasks}
        self._take_stock(self._fleet.slots())
        try:
            while self._waiting or self._busy:
                self._assign()
                if not self._busy:
                    time.sleep(0.1)
                for future in wait(self._busy, 1.0, FIRST_COMPLETED).done:
                    self._attend(self._busy.pop(future), future)
                self._look_around()
                observe()
        finally:
            for busy in self._open:
                self._threads.submit(busy.link.close)
                if busy.task is not None:
                    busy.task.interrupt()
            self._threads.shutdown()

    def _assign(self) -> None:
        for slot in self._slots if self._waiting else ():
            is_free = not any(slot.disturbs(busy.slot) for busy in self._open)
            if is_free and (task := self._next_task(slot)):
                self._open.append(busy := _Busy(slot, self._fleet.connect(slot)))
                self._start(busy, task)

    def _next_task(self, slot: Slot) -> Task | None:
        fitting = (task for task in self._waiting if task.space.device.key == slot.device.key)
        return None if slot in self._broken else next(fitting, None)

    def _start(self, busy: _Busy, task: Task) -> None:
        self._waiting.remove(task)
        self._note(f"{task} at {busy.slot.worker}" if busy.slot.worker else str(task))
        job = task.start(busy.slot, self._database)
        busy.task = task
        self._send(busy, pickle.dumps(job))

    def _send(self, busy: _Busy, message: bytes | None) -> None:
        self._busy[self._threads.submit(busy.link.exchange, message)] = busy

    def _attend(self, busy: _Busy, future: Future[Any]) -> None:
        if (task := busy.task) is None:
            self._open.remove(busy)
            return
        try:
            received = future.result()
        except LostError as error:
            self._slots = [slot for slot in self._slots if slot.worker != busy.slot.worker]
            self._retry(task, str(error))
            self._stop(busy)
            return
        if received is None:
            self._send(busy, None)
        elif isinstance(message := pickle.loads(received), Call):
            self._send(busy, pickle.dumps(task.answer(message)))
        else:
            self._conclude(task, busy.slot, message)
            if following := self._next_task(busy.slot):
                self._start(busy, following)
            else:
                self._stop(busy)

    def _conclude(self, task: Task, slot: Slot, message: Result | Exception) -> None:
        if isinstance(message, Result):
            task.succeed(message)
        elif isinstance(message, NoDeviceError):
            self._broken[slot] = str(message)
            self._retry(task, str(message))
        else:
            task.interrupt()
            task.outcome = f"{task}: {message}"

    def _retry(self, task: Task, why: str) -> None:
        task.lose()
        if task.losses >= _MOST_LOSSES:
            task.outcome = f"{task} was lost {task.losses} times in a row: {why}"
        else:
            self._note(f"lost {task}: {why}; it resumes from its stored trials")
            self._waiting.insert(0, task)

    def _stop(self, busy: _Busy) -> None:
        busy.task = None
        self._busy[self._threads.submit(busy.link.close)] = busy

    def _look_around(self) -> None:
        if self._survey is None:
            if self._waiting and time.monotonic() > self._surveyed + _SECONDS_BETWEEN_SURVEYS:
                self._survey = self._threads.submit(self._fleet.slots)
        elif self._survey.done():
            slots, self._survey = self._survey.result(), None
            self._take_stock(slots)
            self._give_up_on_absent_devices()

    def _take_stock(self, slots: list[Slot]) -> None:
        self._slots, self._surveyed = slots, time.monotonic()

    def _give_up_on_absent_devices(self) -> None:
        """A kind of device that has left gets a while to return; one that is broken does not."""
        for task in list(self._waiting):
            kind = task.space.device.key
            slots = [slot for slot in self._slots if slot.device.key == kind]
            if slots and all(slot in self._broken for slot in slots):
                task.outcome = f"{task}: {self._broken[slots[0]]}"
            elif slots or any(busy.slot.device.key == kind for busy in self._open):
                self._last_seen[kind] = self._surveyed
            elif self._surveyed > max(self._last_seen[kind], task.lost_at) + _PATIENCE_SECONDS:
                task.outcome = f"{task}: no such device is left; the same command resumes"
            if task.outcome is not None:
                self._waiting.remove(task)
