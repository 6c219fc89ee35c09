"""Tunes one space, as a campaign's executor would."""

from tuner.devices.discovery import select_device
from tuner.measure.remote import backend_on
from tuner.measure.workers import Limits
from tuner.store.database import Database
from tuner.tuning.loop import Search
from tuner.tuning.task import tune_space
from tuner.tuning.task_store import TaskStore


def tune(space, backend, effort, trial_store=None):
    with Search(space, backend, effort, trial_store) as search:
        search.run()
        return search.decide()


def tune_on_device(space, effort, db_path):
    with backend_on(None, select_device(), Limits()) as backend, Database(db_path) as database:
        [result] = tune_space(space, backend, effort, TaskStore(space, database))
    return result
