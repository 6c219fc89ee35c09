"""The devices of a Dask cluster's workers."""

import asyncio
import logging
import uuid
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self

from tuner.errors import InputError, NoDeviceError, TunerError
from tuner.fleet import relay
from tuner.fleet.link import Link, LostError, Slot, slots_here

_CONNECT_SECONDS = 5
_SURVEY_SECONDS = 10
_ANSWER_SECONDS = 15
_SURVEYS_AT_ONCE = 32
Survey = Callable[[str], list[Slot]]


class Cluster:
    """`survey` runs on each worker, and lists its devices."""

    def __init__(
        self, address: str, note: Callable[[str], None], survey: Survey = slots_here
    ) -> None:
        self._address, self._note, self._survey = address, note, survey
        self._client = _connect(address)
        self._workers: dict[str, list[Slot]] = {}
        self._started = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(OSError, CancelledError):
            self._client.close(timeout=_CONNECT_SECONDS)

    def slots(self) -> list[Slot]:
        """The first call refuses a cluster that is of no use; later ones pick up new workers."""
        present = self._addresses()
        new = [worker for worker in present if worker not in self._workers]
        with ThreadPoolExecutor(_SURVEYS_AT_ONCE) as threads:
            answers = dict(zip(new, threads.map(self._ask_for_slots, new), strict=True))
        faults = [answer for answer in answers.values() if isinstance(answer, Exception)]
        for worker, answer in answers.items():
            if not isinstance(answer, LostError):  # one that is silent is asked again
                self._workers[worker] = [] if isinstance(answer, Exception) else answer
        slots = [slot for worker in present for slot in self._workers.get(worker, [])]
        if not self._started:
            self._refuse_if_useless(slots, faults)
        for fault in faults:
            if not (self._started and isinstance(fault, LostError)):
                self._note(f"left out: {fault}")
        self._started = True
        return slots

    def connect(self, slot: Slot) -> Link:
        return _Relayed(self, slot.worker)

    def call(self, worker: str, seconds: float, function: Any, *arguments: object) -> Any:
        try:
            answers = self._client.run(
                function, *arguments, workers=[worker], callback_timeout=seconds
            )
            return answers[worker]
        except (ImportError, TunerError):
            raise
        except Exception as error:  # Dask has many ways to say that a peer is gone
            self._workers.pop(worker, None)
            raise LostError(f"worker {worker} does not answer ({type(error).__name__})") from error

    def _addresses(self) -> list[str]:
        try:
            return sorted(self._client.nthreads(callback_timeout=_CONNECT_SECONDS))
        except Exception as error:
            if self._started:
                return []
            raise _unreachable(self._address) from error

    def _ask_for_slots(self, worker: str) -> list[Slot] | Exception:
        ours = relay.version()
        try:
            if (theirs := self.call(worker, _SURVEY_SECONDS, relay.version)) == ours:
                return list(self.call(worker, _SURVEY_SECONDS, _off_the_loop, self._survey, worker))
        except ImportError as error:
            theirs = f"missing or incomplete ({error})"
        except NoDeviceError as error:
            return NoDeviceError(f"worker {worker}: {error}")
        except LostError as error:
            return error
        return InputError(
            f"opencl-tuner is {ours} here, and on worker {worker} it is {theirs}; "
            "install the same version everywhere, and restart the workers"
        )

    def _refuse_if_useless(self, slots: list[Slot], faults: list[Exception]) -> None:
        for fault in faults:
            if isinstance(fault, InputError):
                raise fault
        if not slots:
            empty = f"the cluster has no worker; start one with: dask worker {self._address}"
            raise NoDeviceError(str(faults[0]) if faults else empty)


class _Relayed:
    def __init__(self, cluster: Cluster, worker: str) -> None:
        self._cluster, self._worker, self._name = cluster, worker, uuid.uuid4().hex
        self._is_new = True

    def exchange(self, message: bytes | None) -> bytes | None:
        is_first, self._is_new = self._is_new, False
        answer: bytes | LostError | None = self._cluster.call(
            self._worker, _ANSWER_SECONDS, relay.exchange, self._name, message, is_first
        )
        if isinstance(answer, LostError):
            raise answer
        return answer

    def close(self) -> None:
        with suppress(LostError):  # its lease then runs out
            self._cluster.call(self._worker, _SURVEY_SECONDS, relay.close, self._name)


async def _off_the_loop(survey: Survey, worker: str) -> list[Slot]:
    return await asyncio.to_thread(survey, worker)


def _connect(address: str) -> Any:
    if not address.strip():  # Dask would start a cluster of its own
        raise InputError("--cluster is empty; give the scheduler's address, as tcp://HOST:8786")
    try:
        import distributed
    except ImportError:
        raise InputError("--cluster needs Dask: pip install 'opencl-tuner[cluster]'") from None
    for name in ("distributed", "tornado"):  # they log a traceback for each peer that is lost
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    warnings.filterwarnings("ignore", category=distributed.versions.VersionMismatchWarning)
    try:
        asyncio.run(asyncio.wait_for(_greet(distributed, address), _CONNECT_SECONDS))
        return distributed.Client(  # type: ignore[no-untyped-call]
            address, timeout=_CONNECT_SECONDS, set_as_default=False
        )
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"cannot use --cluster {address}: {str(error)[:200]}; write it as tcp://HOST:8786, "
            "or as tls://HOST:8786 with the certificates in Dask's configuration"
        ) from error
    except Exception as error:
        raise _unreachable(address) from error


async def _greet(distributed: Any, address: str) -> None:
    """Dask's own client waits for ever on a port that is open and silent."""
    security = distributed.Security().get_connection_args("client")
    async with distributed.rpc(address, connection_args=security) as peer:
        if (await peer.identity())["type"] != "Scheduler":
            raise ConnectionError


def _unreachable(address: str) -> NoDeviceError:
    return NoDeviceError(
        f"no Dask scheduler answers at {address}; check the address, or start one with: "
        "dask scheduler"
    )
