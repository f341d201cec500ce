"""Guards an agent's tools with an umwelt policy. Put `guard` on a function, and call it in a `Broker`'s task."""

from ._approver import Approval, Approver
from ._broker import Broker
from ._guard import current_run, guard
from ._refusal import Refusal, ToolError
from ._run import Access, Fetched, Run
from ._task import Grant, Task

__all__ = ["Access", "Approval", "Approver", "Broker", "Fetched", "Grant", "Refusal", "Run", "Task", "ToolError", "current_run", "guard"]
