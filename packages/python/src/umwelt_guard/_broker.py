import os
import ssl
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self, TypeAlias, Unpack

from ._approver import Approver
from ._client import Client, segment
from ._json import expect
from ._local import Local
from ._refusal import malformed, unavailable
from ._task import Scope, Task
from ._threads import in_thread

AnyPath: TypeAlias = str | os.PathLike[str]


class TaskOptions(Scope, total=False):
    principal: str
    mode: str
    context: Mapping[str, str]
    """Entities of the policy's own context types, such as {"tenant": "acme"}."""


class Broker:
    """A service, or else a local broker that starts at its first use and stops with this process. Threads can share it.

    For a service:
        url: by default $UMWELT_BROKER_URL.
        operator_token, executor_token: by default $UMWELT_OPERATOR_TOKEN and $UMWELT_EXECUTOR_TOKEN.
        plain_http: allows http:// beyond loopback, as to a proxy that does TLS.
        tls: says which certificates to trust, in place of the usual ones.

    For a local broker:
        dir: the folder in or above which the world and the policy are. Their paths start from it.
        world, policies, vars: as -w, -p and --var.
        state: keeps tasks, budgets and the log; by default $UMWELT_STATE, else ~/.local/state/umwelt.
        program: by default $UMWELT_BROKER_PROGRAM, else umwelt-broker on the PATH.

    timeout is for how many seconds the broker may be silent.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        operator_token: str | None = None,
        executor_token: str | None = None,
        plain_http: bool = False,
        tls: ssl.SSLContext | None = None,
        dir: AnyPath = ".",
        world: AnyPath | None = None,
        policies: Sequence[AnyPath] = (),
        vars: Mapping[str, str] | None = None,
        state: AnyPath | None = None,
        program: AnyPath | None = None,
        timeout: float = 30,
    ) -> None:
        self._closed = False
        self._source: Client | Local
        url = os.environ.get("UMWELT_BROKER_URL") if url is None else url
        operator_token = operator_token or os.environ.get("UMWELT_OPERATOR_TOKEN")
        executor_token = executor_token or os.environ.get("UMWELT_EXECUTOR_TOKEN")
        if url is not None:
            self._source = Client(url, operator_token, executor_token, timeout, plain_http=plain_http, tls=tls)
            return
        if operator_token or executor_token:
            # A local broker would quietly give each replica a budget of its own.
            raise unavailable("there is a service's token but no URL: set $UMWELT_BROKER_URL, or unset the token for a local broker")
        # Paths are fixed now, so that a broker that is started again finds the same policy and budgets.
        name = os.fspath(program or os.environ.get("UMWELT_BROKER_PROGRAM") or "umwelt-broker")
        state = state or os.environ.get("UMWELT_STATE")
        command = [
            name if Path(name).name == name else str(Path(name).absolute()),
            "local",
            *([f"--state={Path(state).absolute()}"] if state else []),
            *([] if world is None else [f"--world={os.fspath(world)}"]),
            *(f"--policy={os.fspath(policy)}" for policy in policies),
            *(f"--var={key}={value}" for key, value in (vars or {}).items()),
        ]
        self._source = Local(command, Path(dir).absolute(), timeout)

    def _connect(self) -> Client:
        if self._closed:
            raise unavailable("the broker has been closed")
        return self._source.client() if isinstance(self._source, Local) else self._source

    def open_task(self, **options: Unpack[TaskOptions]) -> Task:
        """Opens a task: one piece of work for one principal, with its own taints and counters."""
        context: Mapping[str, object] = options.get("context", {})
        if not isinstance(context, Mapping) or not all(isinstance(id, str) for id in context.values()):
            raise malformed('the context must map each type to a string, as in {"tenant": "acme"}')
        client = self._connect()
        # A misspelt option is passed on, so that the service refuses it. Dropped, it would widen the task.
        opened = client.post(client.operator_token, "/v1/tasks", {**options, "context": [f"{kind}#{id}" for kind, id in context.items()]})
        return self.task(expect(str, opened.get("handle")))

    async def open_task_async(self, **options: Unpack[TaskOptions]) -> Task:
        """Is `open_task` for a coroutine."""
        return await in_thread(lambda: self.open_task(**options))

    def task(self, handle: str) -> Task:
        """Returns the task of a handle, which another program may have opened."""
        return Task(self._connect, handle)

    def revoke(self, task_id: str, message: str = "") -> None:
        """Revokes a task and its sub-tasks, as the operator."""
        client = self._connect()
        client.post(client.operator_token, f"/v1/tasks/{segment(task_id)}/revoke", {"message": message})

    def add_approver(self, name: str) -> str:
        """Adds a named approver, and returns the token to give them. It cannot be asked for again."""
        client = self._connect()
        return expect(str, client.post(client.operator_token, "/v1/approvers", {"name": name}).get("token"))

    def approver(self, token: str) -> Approver:
        """Returns the approver who holds a token."""
        return Approver(self._connect, token.strip())

    def close(self) -> None:
        """Closes the connections, and stops a local broker. Every later call is refused."""
        self._closed = True
        self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
