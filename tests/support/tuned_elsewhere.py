"""Stores what a search on another device would have left."""

from dataclasses import replace

from support.stored_samples import make_record
from tuner.definition.registry import location_of
from tuner.definition.space import Space
from tuner.store.database import Database
from tuner.store.records import Trial
from tuner.tuning.budget import key_of


def store_searches(path, kernel, device, shape, times):
    """`times` pairs parameters with milliseconds, or None for a failure. The fastest wins."""
    space = Space(kernel, kernel.shape(shape), device)
    params, time_ms = min((each for each in times if each[1]), key=lambda each: each[1])
    plan = kernel.as_stored(space.plan(params), space.shape, device)
    record = replace(
        make_record(time_ms=time_ms), key=key_of(space), params=params, flops=0, bytes=0
    )
    with Database(path) as database:
        store = database.trial_store(record.key, kernel.fields, location_of(kernel))
        for each, own in times:
            store.finish(
                Trial(each, space.plan(each).hash, device.driver, "ok" if own else "wrong", own)
            )
        assert store.save(replace(record, plan=plan, plan_hash=plan.hash), store.record())
