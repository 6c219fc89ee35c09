"""Importing, merging and pruning: the store's work, judged by today's definitions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.definition.kernel import Kernel
from tuner.definition.space import is_valid
from tuner.errors import InputError
from tuner.runtime.definitions import definition_at_hand, is_stale
from tuner.runtime.listing import as_of_today, chosen_devices, chosen_kernel
from tuner.store.database import Database
from tuner.store.merging import Fits, Merged, merging
from tuner.store.pruning import Outdated, Removal, Unwanted, stored_problems, unwanted_trials
from tuner.store.reader import Reader, StoredKernel
from tuner.store.records import PLAIN, Key

if TYPE_CHECKING:
    from tuner.formats.importing import Imported

_BUILT_IN = StoredKernel((), "")


def import_files(path: Path, files: Sequence["Imported"]) -> Merged:
    with Database(path) as database, merging(database, _fits(path)) as merger:
        for each in files:
            merger.add_records(each.records, each.fields)
            for search in each.searches:
                merger.add_trials(search.key, search.trials)
    return merger.outcome()


def merge_databases(path: Path, sources: Sequence[Path]) -> Merged:
    for source in sources:
        with _source(source):  # refused before the target is created
            pass
    # `tune merge *.db --db all.db` names the target too, which has nothing to add.
    others = [source for source in sources if not (path.exists() and source.samefile(path))]
    with Database(path) as database, merging(database, _fits(path)) as merger:
        for source in others:
            with _source(source) as reader:
                merger.add_measurements(reader)
        merger.drop_wrong_winners()
        for source in others:
            with _source(source) as reader:
                merger.add_winners(reader)
    return merger.outcome()


def find_removals(
    path: Path, unwanted: Unwanted, kernel: str | None = None, device: str | None = None
) -> list[Removal]:
    """It only reads. Stale means what it does in `tune show`."""
    if not path.exists():
        raise InputError(f"{path} does not exist; name the database with --db")
    with Reader(path, verify=not unwanted.everything) as reader:
        kernels, devices = reader.kernels(), reader.devices()
        problems = list(stored_problems(reader))
    name, keys = chosen_kernel(kernel, kernels), chosen_devices(device, devices)
    problems = [p for p in problems if name in (None, p[1].kernel) and p[1].device.key in keys]
    if unwanted.stale:
        devices = as_of_today(devices)
    definitions = _definitions(kernels)
    removals = []
    for problem_id, stored_key, winner in problems:
        key = replace(stored_key, device=devices[stored_key.device.key])
        definition = definitions(key.kernel) if unwanted.stale else None
        trials = unwanted_trials(
            path, (problem_id, key, winner), unwanted, _outdated(definition, key)
        )
        record = winner if unwanted.everything else None
        if winner and not record and unwanted.stale and is_stale(winner, definition, key.device):
            record = winner
        if trials or record:
            removals.append(Removal(key, problem_id, record, trials))
    return removals


@contextmanager
def _source(path: Path) -> Iterator[Reader]:
    if not path.exists():
        raise InputError(f"there is no file {path}; check the path")
    if path.suffix.lower() == ".json":
        raise InputError(f"{path} is no database; use tune import for it")
    try:
        with Reader(path) as reader:
            yield reader
    except InputError as error:  # --db names the target, so it cannot mend a source
        raise InputError(str(error).removesuffix(" with --db")) from error


def _definitions(kernels: dict[str, StoredKernel]) -> Callable[[str], Kernel | None]:
    return cache(lambda name: definition_at_hand(name, kernels.get(name, _BUILT_IN)))


def _fits(path: Path) -> Fits:
    """Judged by built-in definitions and by those that the target itself names."""
    with Reader(path) as reader:
        definitions = _definitions(reader.kernels())

    return lambda record: not is_stale(record, definitions(record.key.kernel), record.key.device)


def _outdated(kernel: Kernel | None, key: Key) -> Outdated:
    """Without a definition nothing can be told, nor where a trial spans several shapes."""
    if kernel is None or key.variant != PLAIN:
        return lambda params, plan_hash: False
    try:
        shape = kernel.shape(key.shape, key.precision)
    except InputError:
        return lambda params, plan_hash: True
    return lambda params, plan_hash: (
        not is_valid(kernel, params, shape, key.device)
        or kernel.plan(params, shape, key.device).hash != plan_hash
    )
