"""The options of a tuning run, whether they came from a command line or from Python."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pyopencl as cl

from tuner.definition.constraints import Constraints
from tuner.definition.space import Narrowing
from tuner.devices.discovery import LocalDevice
from tuner.errors import InputError
from tuner.locations import database_path
from tuner.measure.remote import Target, select_target, targets
from tuner.measure.workers import Limits
from tuner.search.samplers import Sampler
from tuner.tuning.budget import Effort, choose_effort


@dataclass(frozen=True, kw_only=True)
class Request:
    """The members are the keywords of `tune_kernel`. Times are in seconds."""

    precision: str | None = None
    set: Mapping[str, object] = field(default_factory=dict)
    portable: bool = False
    max_error: float | None = None
    cache: str | None = None
    objective: str | None = None
    shared: bool = False
    budget: float | None = None
    trials: int | None = None
    effort: str | None = None
    sampler: Sampler = None
    seed: int = 0
    cold: bool = False
    timeout: float | None = None
    build_timeout: float | None = None
    cooldown: float | None = None
    max_launch_ms: float | None = None
    printf: bool = False
    device: int | str | cl.Device | None = None
    via: str | None = None
    cluster: str | None = None
    library: str | os.PathLike[str] | None = None
    db: str | os.PathLike[str] | None = None
    is_stored: bool = True
    started: float = field(default_factory=time.monotonic)
    """A total budget runs from here, so it covers the reading of a model too."""

    def __post_init__(self) -> None:
        _ = self.search_effort(None), self.constraints, self.limits  # each refuses bad values
        if self.is_fleet and self.via is not None:
            raise InputError("--via tunes one device; leave out --cluster and --device all")
        if self.is_fleet and not self.is_stored:
            raise InputError("several devices are tuned through the database; pass name= too")

    def search_effort(self, usual_seconds: float | None) -> Effort:
        effort = choose_effort(self.effort, self.budget, self.trials, usual_seconds)
        return replace(effort, sampler=self.sampler, seed=self.seed, warm=not self.cold)

    @cached_property
    def constraints(self) -> Constraints:
        return Constraints(self.portable, self.max_error, self.cache, self.objective)

    @cached_property
    def limits(self) -> Limits:
        run = Limits.run if self.timeout is None else self.timeout
        others = self.build_timeout, self.max_launch_ms, self.cooldown, self.printf
        return Limits(run, *others, gives_up=self.timeout is None)

    @property
    def narrowing(self) -> Narrowing:
        return {
            name: given if isinstance(given, list | tuple | range) else [given]
            for name, given in self.set.items()
        }

    @property
    def database(self) -> Path | None:
        return database_path(self.db) if self.is_stored else None

    @property
    def is_fleet(self) -> bool:
        return self.cluster is not None or str(self.device).strip().lower() == "all"

    def target(self) -> Target:
        if not isinstance(self.device, cl.Device):
            return select_target(self.device, self.via)
        for each in targets(self.via):
            if isinstance(each, LocalDevice) and each.handle == self.device:
                return each
        raise InputError(
            f"`tune devices` does not list {self.device.name}; give the index of one it does"
        )
