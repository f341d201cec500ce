from collections.abc import Callable
from dataclasses import dataclass

from ._client import Client, segment
from ._json import Json, Object, expect
from ._threads import poll


@dataclass(frozen=True)
class Approval:
    """A parked call. Most of its text is the agent's, so escape it before showing it."""

    id: str
    task: str
    principal: str
    context: list[str]
    request: str
    tool: str
    args: Object
    accesses: list[str]
    reasons: list[str]


def _approval_of(value: Json) -> Approval:
    parked = expect(dict, value)
    call = expect(dict, parked.get("call"))
    return Approval(
        id=expect(str, parked.get("id")),
        task=expect(str, parked.get("task")),
        principal=expect(str, parked.get("principal", "")),
        context=expect(list, parked.get("context") or []),
        request=expect(str, parked.get("request", "")),
        tool=expect(str, call.get("tool", "")),
        args=expect(dict, call.get("args") or {}),
        accesses=expect(list, parked.get("accesses") or []),
        reasons=expect(list, parked.get("reasons") or []),
    )


class Approver:
    """A named person, who may see parked calls and answer them, and nothing else."""

    def __init__(self, connect: Callable[[], Client], token: str) -> None:
        self._connect, self._token = connect, token

    def pending(self, *, wait: bool = False) -> list[Approval]:
        """Lists the calls that wait, oldest first. With `wait`, it returns only once there is one."""
        parked: list[Approval] = []

        def look() -> bool:
            answer = self._connect().get(self._token, "/v1/approvals", wait=wait)
            parked.extend(_approval_of(item) for item in expect(list, answer.get("approvals")))
            return bool(parked) or not wait

        poll(look)
        return parked

    def approve(self, id: str, message: str = "") -> None:
        """Lets a parked call run, once."""
        self._connect().post(self._token, f"/v1/approvals/{segment(id)}/approve", {"message": message})

    def deny(self, id: str, message: str = "") -> None:
        """Refuses a parked call, and passes the message to the agent."""
        self._connect().post(self._token, f"/v1/approvals/{segment(id)}/deny", {"message": message})
