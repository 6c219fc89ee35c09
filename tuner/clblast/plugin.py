"""What CLBlast adds to the commands: `tune clblast`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tuner.tuning.library import LibraryOutcome


def _tune(*arguments: Any) -> "LibraryOutcome":
    from tuner.clblast.suite import tune_suite

    return tune_suite(*arguments)


TUNERS = {"clblast": _tune}
