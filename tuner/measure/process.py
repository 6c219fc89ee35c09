"""A worker process, seen from the tuner: requests with a time limit, and a sure end."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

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


class SilenceError(CandidateError):
    """No reply came."""


class Connection(Protocol):
    """A worker's process, or a link to one on another machine."""

    @property
    def alive(self) -> bool: ...

    def request(
        self, header: Header, blobs: Sequence[Blob] = (), *, limit: float, doing: str
    ) -> Frame: ...

    def new_output(self, limit: int) -> str: ...

    def kill(self) -> None: ...

    def close(self) -> None: ...


class WorkerProcess:
    def __init__(self, command: Sequence[str]) -> None:
        paths = [*(path or "." for path in sys.path), str(PACKAGE.parent)]
        environment = {n: v for n, v in os.environ.items() if n not in BUILD_OPTION_VARIABLES} | {
            "PYTHONPATH": os.pathsep.join(paths),
            "PYOPENCL_NO_CACHE": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }
        self._log = tempfile.TemporaryFile("a+b", 0)  # noqa: SIM115 - closed with the process
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment,
            start_new_session=True,  # Ctrl-C is the tuner's to handle
        )
        self._timed_out = False

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def request(
        self,
        header: Header,
        blobs: Sequence[Blob] = (),
        *,
        limit: float,
        doing: str,
        grace: float = 0,
    ) -> Frame:
        """Raises CandidateError if the worker refuses, dies or takes over `limit` seconds.

        A worker that keeps the limit itself gets `grace` seconds more to say so.
        """
        overdue = f"{doing} was stopped at its limit of {limit:g} s"
        assert self._process.stdin is not None and self._process.stdout is not None
        watchdog = threading.Timer(min(limit + grace, threading.TIMEOUT_MAX), self._expire)
        watchdog.daemon = True
        watchdog.start()
        try:
            with suppress(BrokenPipeError):  # what it wrote before it ended says more
                write_frame(self._process.stdin, header, blobs)
            reply, attached = read_frame(self._process.stdout)
        except (OSError, ValueError, EOFError, ProtocolError) as error:
            if self._timed_out:
                raise SilenceError("timeout", overdue) from None
            raise SilenceError("crash", self._death_report(doing, self._cause(error))) from None
        except BaseException:
            self.kill()  # its reply would be taken for that of the next request
            raise
        finally:
            watchdog.cancel()
        if "failure" in reply:
            status, message = reply["failure"], str(reply.get("message"))
            if status == "crash":
                message = self._death_report(doing, message)
            elif status == "timeout":
                message = overdue
            raise CandidateError(status, message, group_limit=reply.get("group_limit"))
        return reply, attached

    def new_output(self, limit: int) -> str:
        """The start of what the worker and its driver have printed since the last call."""
        self._log.seek(0)
        output = self._log.read(limit)
        self._log.seek(0)
        self._log.truncate()
        return output.decode(errors="replace").strip()

    def kill(self) -> None:
        if self.alive:
            self._kill_group()
        # A process stuck inside a driver can outlast even this signal.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)

    def close(self) -> None:
        self.kill()
        for stream in (self._process.stdin, self._process.stdout, self._log):
            with suppress(OSError):
                assert stream is not None
                stream.close()

    def _expire(self) -> None:
        self._timed_out = True
        self._kill_group()  # even if the command has ended, its child may hold the pipe
        self.kill()

    def _kill_group(self) -> None:
        with suppress(OSError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)  # with its linker, if any

    def _cause(self, error: Exception) -> str:
        causes = [str(error)] if isinstance(error, ProtocolError) else []
        try:
            code = self._process.wait(2)
            name = signal.strsignal(-code) if code < 0 else None
            causes.append(name or f"exit code {code}")
        except subprocess.TimeoutExpired:
            self.kill()
        return ", ".join(causes) or "it closed its output"

    def _death_report(self, doing: str, cause: str) -> str:
        return f"the worker died during {doing} ({cause})\n{self.new_output(_LOG_BYTES)}".strip()
