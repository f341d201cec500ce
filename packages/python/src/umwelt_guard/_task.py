import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Required, Self, TypedDict, Unpack

from ._client import Client, segment
from ._json import Encoded, expect
from ._refusal import Refusal, malformed, nonsense, unavailable
from ._run import Run
from ._threads import Interrupt, in_thread, poll

_MAX_APPROVALS = 8  # a call is parked anew only if what it would do changes while it waits


class Grant(TypedDict, total=False):
    tool: Required[str]
    operation: str
    resource: str
    recipients: Sequence[str]
    args: Mapping[str, str]
    max_calls: int
    max_rate: str


class Scope(TypedDict, total=False):
    request: str
    """What it is for. A task's own is what `:requested` sees, so put no outsider's words in it."""
    ttl_seconds: int
    """Its lifetime: by default an hour, or what is left of the parent's."""
    grants: Sequence[Grant]
    """All that it may use, as typed grants or as a policy's text. With neither, it is not narrowed."""
    sheet: str


class SubTaskOptions(Scope, total=False):
    role: str


@dataclass(frozen=True)
class Call:
    tool: str
    args: Encoded
    wait: bool
    on_wait: Callable[[str], object] | None
    cwd: str | None


# The tasks that are current, the innermost last. Each thread and asyncio task has its own.
_current: ContextVar[tuple["Task", ...]] = ContextVar("umwelt tasks", default=())


def current_task() -> "Task":
    if not _current.get():
        raise Refusal(
            "denied [authentication]: the call is in no task: make it inside `with broker.open_task(...)`, "
            "or on another thread inside `with task.current()`",
            "authentication",
        )
    return _current.get()[-1]


class Task:
    """One piece of an agent's work. Inside `with task`, guarded functions are called in it, and afterwards it is ended."""

    def __init__(self, connect: Callable[[], Client], handle: str) -> None:
        parts = re.fullmatch(r"\w+\.(\w+)\.\w+", handle)
        if parts is None:
            raise malformed("that is not a task's handle")
        self.id: str = parts[1]
        """It is no secret."""
        self.handle = handle
        """The task's bearer secret, for `Broker.task` in another process."""
        self._connect = connect

    @contextlib.contextmanager
    def current(self) -> Iterator[Self]:
        """Has guarded functions called in this task, and leaves it open afterwards."""
        token = _current.set((*_current.get(), self))
        try:
            yield self
        finally:
            _current.reset(token)

    def delegate(self, **options: Unpack[SubTaskOptions]) -> "Task":
        """Opens a sub-task, which never has more than this task, and shares its budgets and taints."""
        return Task(self._connect, expect(str, self._connect().post(self.handle, "/v1/delegate", options).get("handle")))

    def taints(self) -> list[str]:
        """Returns the classes that the task has gained."""
        return expect(list, self._connect().get(self.handle, "/v1/task").get("taints") or [])

    def end(self) -> None:
        """Ends the task and its sub-tasks. Their running tools are cancelled, and the results withheld."""
        self._connect().post(self.handle, "/v1/task/end", {})

    def __enter__(self) -> Self:
        _current.set((*_current.get(), self))
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        _current.set(_current.get()[:-1])
        self._end_after(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        _current.set(_current.get()[:-1])
        await in_thread(lambda: self._end_after(error))

    def _end_after(self, error: BaseException | None) -> None:
        try:
            self.end()
        except Refusal:
            # The first error says more, and the task expires by itself.
            if error is None:
                raise

    def _start(self, call: Call, interrupt: Interrupt | None = None) -> Run:
        """Decides a call, and waits for a person if it needs one."""
        for _ in range(_MAX_APPROVALS):
            client = self._connect()
            if interrupt:
                interrupt.check()
            body = {"handle": self.handle, "tool": call.tool, "args": call.args, "cwd": call.cwd or str(Path.cwd())}
            try:
                # This request is not interrupted, or a run could be left open that nobody knows of.
                started = client.post(client.executor_token, "/v1/calls", body)
            except Refusal as refusal:
                if not refusal.approval or not call.wait:
                    raise
                approval = refusal.approval
            else:
                if started.get("task") != self.id or started.get("tool") != call.tool or not started.get("run"):
                    raise nonsense()
                return Run(client, started)
            self._await_answer(client, call, approval, interrupt)
        raise unavailable(f"the call was parked {_MAX_APPROVALS} times, since what it would do kept changing")

    def _await_answer(self, client: Client, call: Call, approval: str, interrupt: Interrupt | None) -> None:
        def look() -> bool:
            if call.on_wait:
                call.on_wait(approval)
            answer = client.get(self.handle, f"/v1/task/approvals/{segment(approval)}", wait=True, interrupt=interrupt)
            return expect(bool, answer.get("answered"))

        poll(look)
