"""Child processes that exchange frames: their start, their log, and a sure end."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, cast

import psutil

from tuner.locations import PACKAGE
from tuner.measure.backend import CandidateError
from tuner.measure.protocol import Blob, Frame, Header, ProtocolError, read_frame, write_frame

# A fresh interpreter: forking after OpenCL has started hangs, and multiprocessing's spawn would
# run the user's script again.
PYTHON_WORKER = (sys.executable, "-P", "-m", "tuner.measure.worker")
BUILD_OPTION_VARIABLES = (
    "AMD_OCL_BUILD_OPTIONS",
    "AMD_OCL_BUILD_OPTIONS_APPEND",
    "CLBLAST_BUILD_OPTIONS",
    "CLOVER_EXTRA_BUILD_OPTIONS",
    "CLOVER_EXTRA_COMPILE_OPTIONS",
    "OCLGRIND_BUILD_OPTIONS",
    "POCL_EXTRA_BUILD_FLAGS",
    "PYOPENCL_BUILD_OPTIONS",
)
"""With these, drivers and libraries compile something other than what a plan says."""

_LOG_BYTES = 2000
_OTHERS_SHARE = 0.2
_GRACE_SECONDS = 5.0
_SLOWEST_BYTES_PER_SECOND = 1e6


class SilenceError(CandidateError):
    """No reply came."""


class Load:
    """Watches how much of the processor goes to other programs, from when it is made."""

    def __init__(self) -> None:
        self._start = self._seconds()

    def was_shared(self) -> bool:
        total, used, ours = (
            now - then for now, then in zip(self._seconds(), self._start, strict=True)
        )
        return used - ours > _OTHERS_SHARE * total

    @staticmethod
    def _seconds() -> tuple[float, float, float]:
        """Over the cores that we may use: all, those not idle, and those of our processes."""
        own, cores = psutil.Process(), psutil.cpu_times(percpu=True)
        allowed = own.cpu_affinity() if hasattr(own, "cpu_affinity") else range(len(cores))
        times = [each for at, each in enumerate(cores) if at in allowed] or cores
        ours = 0.0
        for process in (own, *own.children(recursive=True)):
            with suppress(psutil.Error):
                ours += sum(process.cpu_times()[:4])
        total = sum(map(sum, times))
        return total, total - sum(each.idle + getattr(each, "iowait", 0) for each in times), ours


class ChildProcess:
    """It can import what this process can, and what it prints goes to a log."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        paths = [*(path or "." for path in sys.path), str(PACKAGE.parent)]
        self._command = command
        self._environment = {**environment, "PYTHONPATH": os.pathsep.join(paths)}
        self._start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def new_output(self, limit: int = -1) -> str:
        """The start of what it has printed since the last call."""
        self._log.seek(0)
        output = self._log.read(limit)
        self._log.seek(0)
        self._log.truncate()
        return output.decode(errors="replace").strip()

    def kill(self) -> None:
        self._stop()

    def close(self) -> None:
        self.kill()
        self._close_streams()

    def _start(self) -> None:
        self._log = tempfile.TemporaryFile("a+b", 0)  # noqa: SIM115 - closed with the process
        self._process = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=self._environment,
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)

    def _stop(self) -> None:
        if self._process.poll() is None:
            self._kill_group()
        # A process stuck inside a driver can outlast even this signal.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)

    def _kill_group(self) -> None:
        with suppress(OSError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)  # with its linker, if any

    def _close_streams(self) -> None:
        for stream in (self._requests, self._replies, self._log):
            with suppress(OSError):
                stream.close()

    def _ending(self, seconds: float = 2) -> str | None:
        """Its signal or exit code. If it has not ended within `seconds`, it is stopped."""
        try:
            code = self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            self._stop()
            return None
        return signal.strsignal(-code) if code < 0 else f"exit code {code}"


class WorkerProcess(ChildProcess):
    def __init__(self, command: Sequence[str]) -> None:
        kept = {n: v for n, v in os.environ.items() if n not in BUILD_OPTION_VARIABLES}
        super().__init__(command, kept | {"PYOPENCL_NO_CACHE": "1", "OPENBLAS_NUM_THREADS": "1"})

    def request(
        self, header: Header, blobs: Sequence[Blob] = (), *, limit: float, doing: str
    ) -> Frame:
        """Raises CandidateError if the worker refuses, dies or takes over `limit` seconds."""
        overdue = f"{doing} was stopped at its limit of {limit:g} s"
        if "limit" in header:  # a remote worker keeps the limit itself, and needs time to say so
            limit += _GRACE_SECONDS + sum(map(len, blobs)) / _SLOWEST_BYTES_PER_SECOND
        self._timed_out = False
        watchdog = threading.Timer(min(limit, threading.TIMEOUT_MAX), self._expire)
        watchdog.daemon = True
        watchdog.start()
        try:
            with suppress(BrokenPipeError):  # what it wrote before it ended says more
                write_frame(self._requests, header, blobs)
            reply, attached = read_frame(self._replies)
        except (OSError, ValueError, EOFError, ProtocolError) as error:
            if self._timed_out:
                self._stop()
                raise SilenceError("timeout", overdue) from None
            causes = [str(error) if isinstance(error, ProtocolError) else None, self._ending()]
            cause = ", ".join(filter(None, causes)) or "it closed its output"
            raise SilenceError("crash", self._death_report(doing, cause)) from None
        except BaseException:
            self.kill()  # its reply would be taken for that of the next request
            raise
        finally:
            watchdog.cancel()
        if "failure" in reply:
            status, message = reply["failure"], str(reply.get("message"))
            if status == "crash":
                message = self._death_report(doing, message)
            elif status == "timeout" and "patience" not in reply:
                message = overdue
            raise CandidateError(status, message, group_limit=reply.get("group_limit"))
        return reply, attached

    def _expire(self) -> None:
        self._timed_out = True
        self._kill_group()  # even if the command has ended, its child may hold the pipe

    def _death_report(self, doing: str, cause: str) -> str:
        return f"the worker died during {doing} ({cause})\n{self.new_output(_LOG_BYTES)}".strip()
