"""The frames that the tuner and a worker exchange over a pair of pipes.

A frame is MAGIC, the length of a JSON header as a little-endian uint32, the header, and then
the binary blobs whose lengths the header lists under "blobs". A request may carry a "limit" in
seconds, at which the worker replies that it has timed out, and exits.

A worker that cannot do a request replies with a "failure" and a "message", and with a "group_limit"
if a built kernel refused the size of its work-groups.

Every version must answer the request {"op": "version"}. cpp/worker is the other implementation.
Raise VERSION in both whenever a request or a reply changes.
"""

import json
import os
import queue
import struct
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, Any

VERSION = 3
MAGIC = b"OCLT"
MAX_HEADER_BYTES = 64 << 20
MAX_BLOB_BYTES = 1 << 36
GUARD_BYTES = 16384
"""What a worker allocates on each side of an array."""

Header = dict[str, Any]
Blob = bytes | memoryview
Frame = tuple[Header, list[bytes]]


class ProtocolError(Exception):
    """The stream does not hold a frame. Its end between two frames is an EOFError."""


class Channel:
    """A child's end of the pipes.

    When its input closes, the process calls `clean_up` and ends, even during an endless kernel.
    """

    def __init__(self, clean_up: Callable[[], None] = lambda: None) -> None:
        # Drivers, kernels and definitions print to stdout, so frames get a descriptor of their own.
        self._replies = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        self._requests: queue.SimpleQueue[Frame] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(clean_up,), daemon=True).start()

    def receive(self) -> Frame:
        return self._requests.get()

    def send(self, header: Header, blobs: Sequence[Blob] = ()) -> None:
        write_frame(self._replies, header, blobs)

    def _listen(self, clean_up: Callable[[], None]) -> None:
        stream = os.fdopen(0, "rb")
        with suppress(EOFError, ProtocolError, OSError):
            while True:
                self._requests.put(read_frame(stream))
        clean_up()
        os._exit(0)


def write_frame(stream: IO[bytes], header: Header, blobs: Sequence[Blob] = ()) -> None:
    text = json.dumps(header | {"blobs": [len(blob) for blob in blobs]}).encode()
    stream.write(MAGIC + struct.pack("<I", len(text)) + text)
    for blob in blobs:
        stream.write(blob)
    stream.flush()


def read_frame(stream: IO[bytes]) -> Frame:
    if not (first := stream.read(1)):
        raise EOFError
    magic, length = struct.unpack("<4sI", first + _read_exactly(stream, 7))
    if magic != MAGIC:
        raise ProtocolError("it sent something that is not a frame")
    if length > MAX_HEADER_BYTES:
        raise ProtocolError("it sent a frame over the size limit")
    try:
        header = json.loads(_read_exactly(stream, length).decode(errors="replace"))
        sizes = header.pop("blobs")
        if not all(0 <= size <= MAX_BLOB_BYTES for size in sizes):
            raise ProtocolError("it sent a frame over the size limit")
        return header, [_read_exactly(stream, size) for size in sizes]
    except MemoryError as error:
        raise ProtocolError("it sent a frame over the size limit") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ProtocolError("it sent a malformed frame") from error


def _read_exactly(stream: IO[bytes], size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise ProtocolError("it ended in the middle of a frame")
    return data
