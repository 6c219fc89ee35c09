"""Stands between the tuner and its workers, in the tests and in every command that they start.

Workers still run, check and time every kernel. These variables, which conftest.py sets, do this:

TESTS_SCRIPTED_CLOCK  Times are replaced by those of scripted_clock.py.
TESTS_BUILDS          A folder of binaries, so that the session builds each program once.
TESTS_HOLD            A file that says before which candidate the tuner waits.
TESTS_LIMITED         Time limits hold only for plans with this text in their source or options.
"""

import os
import sys
import time

import scripted_clock

# The longer the clock's first probe seems to take, the less work the later ones are given.
_PROBE_MS = 100.0
_AMPLE_SECONDS = 600.0
_USUAL = 60.0  # seconds for a build
_checked_plans = set()


def install():
    """Imports nothing of the tuner's, since some tests count what a program imports."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
        time.monotonic = scripted_clock.monotonic


class _Finder:
    def find_spec(self, name, path, target=None):
        if name != "tuner.measure.process":
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_control(module):
            execute(module)
            bases = Controlled, StartedLate, module.WorkerProcess
            module.WorkerProcess = type("WorkerProcess", bases, {})
            module.Load.really_was_shared = module.Load.was_shared
            module.Load.was_shared = lambda load: False  # tests run side by side

        spec.loader.exec_module = execute_and_control
        return spec


class Controlled:
    def __init__(self, command):
        super().__init__(command)
        words = [str(word) for word in command]
        # A stand-in worker is a script with a clock of its own. All but one of them build alike.
        self._is_stand_in = any(word.endswith(".py") for word in words)
        builds_as_usual = self._is_stand_in and "RefusesItsBinaries" not in words
        self._identity = words[:2] if builds_as_usual else words
        self._plans, self._problem_bytes = {}, {}

    def request(self, header, blobs=(), **options):
        self._note(header)
        scripted_clock.charge(header["op"], self._problem_bytes.get(header.get("problem"), 0))
        # Tests share the cores, so a slow build may need several times the usual limit.
        is_usual_build = header["op"] == "build" and header.get("limit", options["limit"]) == _USUAL
        if self._is_limited(header) and not is_usual_build:
            return self._answer(header, blobs, **options)
        ample = {"limit": _AMPLE_SECONDS}
        header = {name: value for name, value in header.items() if name != "patience"}
        header = header | ample if "limit" in header else header
        reply, blobs = self._answer(header, blobs, **options | ample)
        if header["op"] == "check":
            reply |= {"longest_ms": 0.0, "longest_wall_ms": 0.0}
        return reply, blobs

    def _note(self, header):
        match header["op"]:
            case "hello":
                self._identity.append(header["device"])
            case "load_plan":
                self._plans[header["id"]] = header["plan"], header["sources"]
            case "load_problem":
                sizes = (array["bytes"] for array in header["arrays"])
                self._problem_bytes[header["problem"]] = sum(sizes)

    def _is_limited(self, header):
        if not (text := os.environ.get("TESTS_LIMITED")):
            return True
        match header["op"]:
            case "build":
                return text in repr((header["source"], header["options"]))
            case "check":
                return text in repr(self._plans[header["plan"]])
        return False

    def _answer(self, header, blobs, **options):
        match header["op"]:
            case "check" if header["plan"] not in _checked_plans:
                while _is_held(self._plans[header["plan"]][0]):
                    time.sleep(0.01)
                _checked_plans.add(header["plan"])
            case "build" if os.environ.get("TESTS_BUILDS"):
                return self._build_once(header, **options)
            case "time" if scripted_clock.is_on() and not self._is_stand_in:
                return self._time_by_script(header, **options)
        return super().request(header, blobs, **options)

    def _time_by_script(self, header, **options):
        reply, blobs = super().request(header, **options)
        plans, readings = [plan for plan, _ in header["schedule"]], []
        for plan, (event_ms, wall_ms) in zip(plans, reply["readings"], strict=True):
            assert event_ms >= 0 and wall_ms > 0, "the worker's own clock is broken"
            is_probe = header["problem"] is None
            ms = _PROBE_MS if is_probe else scripted_clock.milliseconds(*self._plans[plan])
            readings.append((ms if event_ms else 0.0, ms))  # some drivers have no event clock
        return reply | {"readings": readings}, blobs

    def _build_once(self, header, **options):
        import hashlib
        from pathlib import Path

        key = repr((self._identity, header["source"], list(header["options"])))
        file = Path(os.environ["TESTS_BUILDS"], hashlib.sha256(key.encode()).hexdigest())
        if file.exists():
            return {}, [file.read_bytes()]
        reply, [binary] = super().request(header, **options)
        if binary and "#include" not in header["source"]:
            draft = file.with_suffix(f".{os.getpid()}.{id(self)}")
            draft.write_bytes(binary)
            draft.replace(file)
        return reply, [binary]


class StartedLate:
    """A Python worker starts at its first real work. A builder of known programs gets none."""

    def __init__(self, command):
        from tuner.measure import process

        self._late_command, self._greetings = command, []
        self._is_waiting = type(self) is process.WorkerProcess and command[0] == sys.executable
        if not self._is_waiting:
            super().__init__(command)

    @property
    def alive(self):
        return self._is_waiting or super().alive

    def request(self, header, blobs=(), **options):
        if self._is_waiting:
            if header["op"] == "hello":
                self._greetings.append((header, options))
                return {}, []
            super().__init__(self._late_command)
            self._is_waiting = False
            for greeting, its_options in self._greetings:
                super().request(greeting, **its_options)
        return super().request(header, blobs, **options)

    def kill(self):
        if not self._is_waiting:
            super().kill()

    def close(self):
        if not self._is_waiting:
            super().close()


def _is_held(plan):
    try:
        with open(os.environ["TESTS_HOLD"]) as file:  # noqa: PTH123 - pathlib is slow to import
            stop = file.read()  # empty while a test writes it
    except (KeyError, FileNotFoundError):
        return False
    return len(_checked_plans) >= int(stop) if stop.isdigit() else stop in repr(plan)
