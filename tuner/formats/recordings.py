"""Any file of timings as a recording for `tune simulate`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tuner.definition.parameters import Params
from tuner.errors import InputError
from tuner.formats.archives import is_packed
from tuner.formats.foreign import Search
from tuner.formats.importing import Unread, read_results
from tuner.formats.json_text import as_utf8
from tuner.formats.spaces import read_space
from tuner.measure.recorded import Recording
from tuner.store.reader import identity


def read_recordings(path: Path, others: Sequence[Path]) -> tuple[Recording, list[Recording]]:
    """The space to search, and its warm starts."""
    space = _read(path)
    return space, [
        _read(other) if _is_table(path) and _is_table(other) else _aligned(_read(other), space)
        for other in others
    ]


def _is_table(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(1024) if path.is_file() else b""  # a pipe can be read only once
    except OSError:
        return not path.is_dir()
    if is_packed(start):
        return path.suffix.lower() in (".xlsx", ".ods")  # the table's reader says what to do
    return path.suffix.lower() != ".json" and not as_utf8(start).lstrip().startswith(b"{")


def _read(path: Path) -> Recording:
    if _is_table(path):
        return read_space(path)
    searches: list[Search] = []
    for each in read_results(path):
        if not isinstance(each, Unread):
            searches += each.searches
        elif not each.is_bystander:
            raise InputError(each.reason)
    problems = len({identity(search.key) for search in searches})
    if problems == 0:
        raise InputError(f"{path} holds only winners; export the trials with --format t4")
    if problems > 1:
        raise InputError(
            f"{path} holds {problems} searches; give a file of one kernel, shape and device"
        )
    rows = ((t.params, t.time_ms, t.status) for search in searches for t in search.trials)
    return Recording(rows, str(path))


def _aligned(other: Recording, space: Recording) -> Recording:
    """`other` in the parameters of `space`: files differ in letter case and in their constants."""
    names = {name.lower(): name for name in space.parameters}
    if 2 * len(names.keys() & {name.lower() for name in other.parameters}) <= len(names):
        return other  # another kernel, which the simulation refuses
    counts = {n: Counter(p[n] for p, _, _ in space.rows if n in p) for n in space.parameters}
    usual = {name: values.most_common(1)[0][0] for name, values in counts.items()}
    texts = {v.lower(): v for values in counts.values() for v in values if isinstance(v, str)}

    def respelt(params: Params) -> Params:
        return usual | {
            names[name.lower()]: texts.get(str(value).lower(), value)
            for name, value in params.items()
            if name.lower() in names
        }

    return Recording(((respelt(p), time, status) for p, time, status in other.rows), other.name)
