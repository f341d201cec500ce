import base64
import contextlib
import os
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, cast

from ._client import Client, segment
from ._json import Encoded, Json, Object, expect
from ._refusal import Refusal, ToolError, malformed, nonsense
from ._texts import Texts
from ._threads import Interrupt, poll, spawn

_T = TypeVar("_T")

_WATCH_AFTER = 0.25  # seconds; a tool that returns sooner costs no request to watch its task
_MAX_OUTPUT = 23 << 20  # bytes; the service reads 32 MiB, which is this much in base64 with room to spare
_FETCH_SECONDS = 300  # for which the service may work on a request that it makes for a run


class Access(NamedTuple):
    """Something that a call was judged to do, such as ("read", "file", "/notes.md")."""

    access: str
    type: str
    id: str


@dataclass(frozen=True)
class Fetched:
    status: int
    headers: dict[str, list[str]]
    body: bytes


class Run:
    """A call that has been let through. A tool gets its own from `current_run`."""

    def __init__(self, client: Client, started: Object) -> None:
        self.accesses = [_access_of(item) for item in expect(list, started.get("accesses"))]
        """What was judged. A tool that acts on these ids does just what was allowed."""
        self.cancelled = threading.Event()
        """Is set when the task ends or the broker is lost. A slow function should then stop; a coroutine is cancelled."""
        self._client = client
        self._path = "/v1/runs/" + segment(expect(str, started.get("run")))
        self._lost: Refusal | None = None
        self._on_lost: Callable[[], object] = lambda: None
        self._watching = Interrupt()
        self._open = True
        _young.add(self)

    def fetch(self, url: str, *, method: str = "GET", headers: Mapping[str, str] | None = None, body: bytes = b"") -> Fetched:
        """Has the broker make a request. It decides each hop, adds the task's secrets and scrubs the answer."""
        request = {"url": url, "method": method, "headers": dict(headers or {}), "body": _to_base64(body)}
        fetched = self._client.post(self._client.executor_token, self._path + "/fetch", request, extra_seconds=_FETCH_SECONDS)
        return Fetched(expect(int, fetched.get("status")), expect(dict, fetched.get("headers")), _from_base64(fetched.get("body") or ""))

    def _watch(self) -> None:
        """Renews the run's lease, and learns at once when its task ends."""

        def look() -> bool:
            self._client.get(self._client.executor_token, self._path, wait=True, interrupt=self._watching)
            return not self._open

        try:
            poll(look)
        except Refusal as refusal:
            if self._open:
                self._lost = refusal
                self.cancelled.set()
                self._on_lost()

    def _abandon(self) -> None:
        """Ends the run with no result. If that fails, its lease ends it."""
        if self._open:
            with contextlib.suppress(Refusal):
                self._search(b"")

    def _pass_on(self, result: _T) -> _T:
        """Ends the run, and returns the result without secrets."""
        return cast(_T, self._scrub(lambda: result))

    def _pass_on_error(self, error: Exception) -> Exception:
        """Ends the run. An exception that holds a secret anywhere becomes only its masked text, as in Go."""
        shown: list[str] = []

        def show() -> list[str]:
            shown.extend([f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)), repr((error.args, vars(error)))])
            return shown

        masked = cast(list[str], self._scrub(show))
        return error if masked is shown else ToolError(masked[0])

    def _scrub(self, read: Callable[[], object]) -> object:
        try:
            if self._lost:
                raise self._lost
            texts = Texts(read())
            if len(texts.data) > _MAX_OUTPUT:
                raise malformed(f"it is longer than {_MAX_OUTPUT} bytes")
            return texts.rebuild(self._search(texts.data))
        except Refusal as error:
            refusal = error
        except Exception:
            # It is from the result's own code, and has not been searched for secrets.
            refusal = malformed("it cannot be read")
        finally:
            self._abandon()
        # An agent that took this for a plain refusal might do the thing twice.
        raise Refusal(f"the tool has run, but its result is withheld: {refusal}", refusal.control, ran=True)

    def _search(self, data: bytes) -> bytes:
        """Ends the run, and returns the data with its secrets masked."""
        self._open = False
        _young.discard(self)
        self._watching.set()
        answer = self._client.post(self._client.executor_token, self._path + "/output", {"data": _to_base64(data)})
        if answer.get("clean") is True:
            return data
        masked = _from_base64(answer.get("masked"))
        if len(masked) != len(data):
            raise nonsense()
        return masked


def _access_of(value: Json) -> Access:
    return Access(*(expect(str, expect(dict, value).get(key)) for key in Access._fields))


def _to_base64(data: bytes) -> Encoded:
    return Encoded(f'"{base64.b64encode(data).decode()}"')


def _from_base64(value: Json) -> bytes:
    try:
        return base64.b64decode(expect(str, value), validate=True)
    except ValueError:
        raise nonsense() from None


class _YoungRuns:
    """The runs that are not yet watched. One thread looks over them all, so that a quick call starts none."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._due: dict[Run, float] = {}
        self._looking = False

    def add(self, run: Run) -> None:
        with self._lock:
            self._due[run] = time.monotonic() + _WATCH_AFTER
            if not self._looking:
                spawn(self._look)
                self._looking = True

    def discard(self, run: Run) -> None:
        with self._lock:
            self._due.pop(run, None)

    def _look(self) -> None:
        while True:
            time.sleep(_WATCH_AFTER / 2)
            with self._lock:
                now = time.monotonic()
                for run in [run for run, due in self._due.items() if due <= now]:
                    del self._due[run]
                    spawn(run._watch)
                if not self._due:
                    self._looking = False
                    return


_young = _YoungRuns()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_young.reset)
