import os
import subprocess
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path

from ._client import Client
from ._json import decode, expect
from ._refusal import unavailable

_START_SECONDS = 120  # a large world takes a while to compile


class Local:
    """A broker of this process's own. It stops when its input closes, and so when this process ends."""

    def __init__(self, command: Sequence[str], folder: Path, timeout: float) -> None:
        self._command, self._folder, self._timeout = command, folder, timeout
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], Client] | None = None
        _all.add(self)

    def client(self) -> Client:
        with self._lock:
            # Tasks and budgets are in the state folder, so after a failure the next call starts it again.
            if self._running is None or self._running[0].poll() is not None:
                self._let_go()
                self._running = self._start()
            return self._running[1]

    def _start(self) -> tuple[subprocess.Popen[bytes], Client]:
        program = self._command[0]
        try:
            # It has a session of its own so that Ctrl-C, which this process may outlive, does not reach it.
            process = subprocess.Popen(
                self._command, cwd=self._folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
        except OSError as error:
            hint = "run `go install ./cmd/umwelt-broker` in a clone, or name a URL"
            raise unavailable(f"cannot start {program} in {self._folder} ({error.strerror}): {hint}") from error
        try:
            greeting = decode(_first_line(process, program))
            if "error" in greeting:
                raise unavailable(f"the broker did not start: {greeting['error']}")
            url, operator, executor = (expect(str, greeting.get(key)) for key in ("url", "operator_token", "executor_token"))
            return process, Client(url, operator, executor, self._timeout, is_alive=lambda: process.poll() is None)
        except BaseException:
            with process:  # which closes its pipes, and waits
                process.kill()
            raise

    def _let_go(self) -> subprocess.Popen[bytes] | None:
        if self._running is None:
            return None
        (process, client), self._running = self._running, None
        client.close()
        if process.stdin:
            process.stdin.close()
        return process

    def close(self) -> None:
        with self._lock:
            process = self._let_go()
        if process is None:
            return
        try:
            process.wait(self._timeout)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()

    def _after_fork(self) -> None:
        """A child starts a broker of its own on the same state, and must not keep its parent's alive."""
        self._lock = threading.Lock()
        process = self._let_go()
        if process is not None:
            process.returncode = 0  # it is no child of this process, so there is nothing to wait for


def _first_line(process: subprocess.Popen[bytes], program: str) -> bytes:
    assert process.stdout is not None
    timer = threading.Timer(_START_SECONDS, process.kill)
    timer.daemon = True
    timer.start()
    try:
        with process.stdout:
            line: bytes = process.stdout.readline(16 << 20)
    finally:
        timer.cancel()
    if not line:
        raise unavailable(
            f"{program} ended at once, or did not start within {_START_SECONDS} s: build it from the same clone as this package"
        )
    return line


_all: weakref.WeakSet[Local] = weakref.WeakSet()


def _after_fork() -> None:
    for local in _all:
        local._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
