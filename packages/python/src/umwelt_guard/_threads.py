"""All requests block. This lets another thread end a wait, and lets a coroutine await one."""

import asyncio
import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from ._refusal import unavailable

_T = TypeVar("_T")


class Interrupt:
    """Ends a long poll from another thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self._is_set = False

    def set(self) -> None:
        with self._lock:
            self._is_set = True
            if self._socket is not None:
                with contextlib.suppress(OSError):  # it is closed already
                    socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def check(self) -> None:
        if self._is_set:
            raise unavailable("the call was cancelled")

    @contextlib.contextmanager
    def covering(self, connection: socket.socket) -> Iterator[None]:
        with self._lock:
            self.check()
            self._socket = connection
        try:
            yield
        finally:
            with self._lock:
                self._socket = None


def poll(once: Callable[[], bool]) -> None:
    """Repeats a long poll until it returns true. One that returns early is not repeated at once, lest it spin."""
    while True:
        earliest = time.monotonic() + 0.25
        if once():
            return
        time.sleep(max(earliest - time.monotonic(), 0))


def spawn(work: Callable[[], object]) -> None:
    threading.Thread(target=work, name="umwelt", daemon=True).start()


async def in_thread(work: Callable[[], _T], discard: Callable[[_T], object] = lambda _: None) -> _T:
    """Awaits work on a thread of its own, since a few calls that wait for a person would fill asyncio's pool.

    If the caller is cancelled, the work's result goes to `discard`, on some other thread.
    """
    loop = asyncio.get_running_loop()
    future: asyncio.Future[_T] = loop.create_future()

    def succeed(result: _T) -> None:
        if future.cancelled():
            spawn(lambda: discard(result))
        else:
            future.set_result(result)

    def fail(error: BaseException) -> None:
        if not future.cancelled():
            future.set_exception(error)

    def run() -> None:
        try:
            result = work()
        except BaseException as error:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(fail, error)
            return
        try:
            loop.call_soon_threadsafe(succeed, result)
        except RuntimeError:
            discard(result)

    spawn(run)
    try:
        return await future
    except asyncio.CancelledError:
        # The result can arrive in the very turn in which the caller is cancelled.
        if not future.cancelled() and future.exception() is None:
            spawn(lambda: discard(future.result()))
        raise
