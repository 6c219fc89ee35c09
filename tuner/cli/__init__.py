"""The `tune` command: it parses and prints. Heavy modules are imported where they are used."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from tuner.errors import TunerError
from tuner.locations import database_path

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    words = sys.argv[1:] if arguments is None else list(arguments)
    # The parser takes longer to import than many programs take to run. It reports any failure.
    if words[:2] == ["apply", "--"] and words[2:]:
        from tuner.recording.layer import become_applying

        with suppress(TunerError):
            become_applying(words[2:], {"TUNER_DB": str(database_path().resolve())})
    from tuner.cli.app import main as parse_and_run

    parse_and_run(words)
