"""One problem's trials and winner. Each call that writes is one commit."""

import os
import socket
import time
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import psutil
from sqlalchemy import delete, insert, select

from tuner.store.models import AttemptRow, RecordRow, TrialRow
from tuner.store.reader import Reader
from tuner.store.records import WINNERS, Key, Record, Trial
from tuner.store.writer import Writer, compact_json, put_record, upsert

# Another host's processes cannot be seen (and a container has a new name each time it starts),
# so its marker counts as a death once no candidate could still be running.
_LONGEST_ATTEMPT_SECONDS = 900
_CLOCK_SLACK_SECONDS = 2
# Those of every variant that was chosen from the same trials. Only a range has a range's shape.
_DROP_WINNERS = """
    DELETE FROM records WHERE problem_id IN (
        SELECT other.id FROM problems this
        JOIN problems other USING (kernel_id, precision, device_id, shape)
        WHERE this.id = ? AND (other.variant LIKE 'shared%') = (this.variant LIKE 'shared%')
        AND (',' || other.variant || ',' LIKE '%,cold,%') = (this.variant LIKE '%cold'))
"""
_DROP_WRONG_WINNERS = """
    DELETE FROM records WHERE plan_hash = ? AND driver = ? AND problem_id IN (
        SELECT other.id FROM problems this
        JOIN problems other USING (kernel_id, device_id, shape) WHERE this.id = ?)
"""


class SqliteTrialStore:
    def __init__(self, writer: Writer, key: Key, problem_id: int, record_id: int) -> None:
        """The ids are those of the problems that hold the trials and the record."""
        self.key = key
        self._writer = writer
        self._problem_id, self._record_id = problem_id, record_id

    def trials(self) -> list[Trial]:
        """Those of every driver, oldest first."""
        with Reader(self._writer.path) as reader:
            return reader.trials(self.key.of_trials)

    def record(self) -> Record | None:
        with Reader(self._writer.path) as reader:
            return reader.record(self.key)

    def begin(self, plan_hash: str) -> None:
        """Leaves a marker, which stays if this candidate takes the tuner or the machine down."""
        marker = {**self._mine(plan_hash), "started_at": time.time()}
        with self._writer.transaction() as connection:
            connection.execute(insert(AttemptRow), marker)

    def abandon(self, plan_hash: str) -> None:
        """Takes this process's marker back: the candidate is not to blame."""
        with self._writer.transaction() as connection:
            connection.execute(delete(AttemptRow).filter_by(**self._mine(plan_hash)))

    def deaths(self, plan_hash: str) -> int:
        """How many tuners died while they ran this plan, under this driver."""
        return self._deaths[plan_hash]

    def finish(self, trial: Trial) -> None:
        """A plan that gave a wrong answer is no longer a winner, even if none replaces it."""
        key = self._trial_key(trial.plan_hash, trial.driver)
        values = {
            "params": compact_json(trial.params),
            "status": trial.status,
            "time_ms": trial.time_ms,
            "error": trial.error,
            "message": trial.message.encode(errors="replace").decode(),
            "metrics": compact_json(trial.metrics) if trial.metrics else None,
            "busy": trial.busy,
        }
        is_wrong = trial.status == "wrong"
        with self._writer.transaction(changes_records=is_wrong) as connection:
            upsert(connection, TrialRow, key, values)
            if is_wrong:
                winner = trial.plan_hash, trial.driver, self._problem_id
                connection.exec_driver_sql(_DROP_WRONG_WINNERS, winner)
            connection.execute(delete(AttemptRow).filter_by(**key))
        if "_deaths" in vars(self):
            del self._deaths[trial.plan_hash]

    def save(self, record: Record, replacing: Record | None) -> bool:
        """Stores the winner, unless another tuner has stored one that `record` has not raced."""
        raced = {None, record.plan_hash, replacing.plan_hash if replacing else None}
        stored = select(RecordRow.plan_hash).filter_by(problem_id=self._record_id)
        with self._writer.transaction(changes_records=True) as connection:
            if connection.scalar(stored) not in raced:
                return False
            put_record(connection, self._record_id, record)
        return True

    def forget(self, statuses: Sequence[str]) -> None:
        """The trials that ended so, and the winners if `WINNERS` is among the statuses."""
        trials = delete(TrialRow).filter_by(problem_id=self._problem_id)
        with self._writer.transaction(changes_records=True) as connection:
            connection.execute(trials.where(TrialRow.status.in_(statuses)))
            if WINNERS in statuses:
                connection.exec_driver_sql(_DROP_WINNERS, (self._problem_id,))

    @cached_property
    def _deaths(self) -> Counter[str]:
        query = select(AttemptRow).filter_by(
            problem_id=self._problem_id, driver=self.key.device.driver
        )
        with self._writer.transaction() as connection:
            markers = connection.execute(query).all()
        return Counter(m.plan_hash for m in markers if _died(m.host, m.pid, m.started_at))

    def _trial_key(self, plan_hash: str, driver: str) -> dict[str, object]:
        return {"problem_id": self._problem_id, "driver": driver, "plan_hash": plan_hash}

    def _mine(self, plan_hash: str) -> dict[str, object]:
        key = self._trial_key(plan_hash, self.key.device.driver)
        return {**key, "host": socket.gethostname(), "pid": os.getpid()}


def _died(host: str, pid: int, started_at: float) -> bool:
    if host != socket.gethostname():
        return time.time() - started_at > _LONGEST_ATTEMPT_SECONDS
    try:
        process = psutil.Process(pid)
        pid_was_reused = process.create_time() > started_at + _CLOCK_SLACK_SECONDS
        return pid_was_reused or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False
