"""What runs inside a Dask worker: it passes messages between the client and its agents.

They are coroutines, as Dask calls them on the worker's event loop, which must not block.
"""

import asyncio
import hashlib
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from tuner.fleet.link import AgentProcess, LostError
from tuner.locations import PACKAGE, bundled
from tuner.version import __version__

# A client asks every second, so one that has been silent for this long is gone.
_LEASE_SECONDS = 20.0
_MOST_AGENTS = 64
_agents: dict[str, AgentProcess] = {}
_leases: dict[str, asyncio.TimerHandle] = {}
_threads = ThreadPoolExecutor(_MOST_AGENTS, "agent")


@cache
def version() -> str:
    """With a digest of the code, as two checkouts can bear one number."""
    digest = hashlib.sha256()
    sources = ((PACKAGE, "*.py"), (bundled("search_spaces"), "*.py"), (bundled("kernels"), "*.cl"))
    for folder, pattern in sources:
        for name in sorted(path.relative_to(folder).as_posix() for path in folder.rglob(pattern)):
            if not name.startswith("bundled/"):
                digest.update((folder / name).read_bytes().replace(b"\r\n", b"\n"))
    return f"{__version__}+{digest.hexdigest()[:8]}"


async def exchange(name: str, message: bytes | None, is_first: bool) -> bytes | LostError | None:
    loop = asyncio.get_running_loop()
    if is_first:
        _agents[name] = AgentProcess()
    elif name in _agents:
        _leases[name].cancel()
    else:
        return LostError("it had given the client up")
    _leases[name] = loop.call_later(_LEASE_SECONDS, _release, name)
    try:
        return await loop.run_in_executor(_threads, _agents[name].exchange, message)
    except LostError as error:
        return error


async def close(name: str) -> None:
    if name in _agents:
        await _release(name)


def _release(name: str) -> asyncio.Future[None]:
    _leases.pop(name).cancel()
    return asyncio.get_running_loop().run_in_executor(_threads, _agents.pop(name).close)
