import asyncio
import contextlib
import copy
import functools
import inspect
from collections.abc import Awaitable, Callable, Collection
from contextvars import ContextVar
from decimal import Decimal
from typing import ParamSpec, TypedDict, TypeVar, Unpack, cast, overload

from ._json import Encoded, encode
from ._refusal import malformed
from ._run import Run
from ._task import Call, Task, current_task
from ._threads import Interrupt, in_thread, spawn

_P = ParamSpec("_P")
_R = TypeVar("_R")

_IMMUTABLE = (str, int, float, bool, Decimal, type(None))
_run: ContextVar[Run] = ContextVar("umwelt run")


class GuardOptions(TypedDict, total=False):
    name: str
    """The tool's name in the world: by default the function's."""
    task: Task
    """By default the current task, at each call."""
    unjudged: Collection[str]
    """Parameters that the program fills in and no agent chooses, such as a database. They are passed on as they are."""
    wait: bool
    """False refuses a call that needs a person at once, with its `approval`. It stays parked."""
    on_wait: Callable[[str], object]
    """Is told the approval's id when the call is parked, and every 20 seconds while it waits, on any thread."""
    cwd: str
    """The folder from which the tool reads a relative path: by default the current one."""


def current_run() -> Run:
    """Returns the run of the guarded function that calls this."""
    return _run.get()


@overload
def guard(function: Callable[_P, _R], /, **options: Unpack[GuardOptions]) -> Callable[_P, _R]: ...
@overload
def guard(**options: Unpack[GuardOptions]) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]: ...
def guard(
    function: Callable[_P, _R] | None = None, /, **options: Unpack[GuardOptions]
) -> Callable[_P, _R] | Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Makes a function or a coroutine function run only when the policy allows the call, and else raise `Refusal`.

    Every argument is judged by its parameter's name, defaults too, and the function gets
    the very copies that were judged. Its result or exception comes back without secrets.
    """
    if function is None:
        return lambda later: guard(later, **options)
    tool = _Tool(function, options)
    body = function if inspect.isroutine(function) or isinstance(function, functools.partial) else type(function).__call__
    if inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body):
        raise TypeError(f"{tool.name} is a generator, whose body would run after the call has ended: return a list")

    @functools.wraps(function)
    def guarded(*args: _P.args, **kwargs: _P.kwargs) -> object:
        return _call(*tool.prepare(args, kwargs))

    @functools.wraps(function)
    async def guarded_async(*args: _P.args, **kwargs: _P.kwargs) -> object:
        return await _call_async(*tool.prepare(args, kwargs))

    return cast(Callable[_P, _R], guarded_async if inspect.iscoroutinefunction(body) else guarded)


class _Tool:
    def __init__(self, function: Callable[_P, object], options: GuardOptions) -> None:
        unknown = options.keys() - GuardOptions.__annotations__.keys()
        if unknown:
            raise TypeError(f"guard has no option {min(unknown)!r}")
        self.name = options.get("name") or str(getattr(function, "__name__", ""))
        if not self.name:
            raise TypeError("this callable has no name: give guard one")
        self._function, self._options = function, options
        self._signature = inspect.signature(function)
        self._unjudged = set(options.get("unjudged", ()))
        missing = self._unjudged - self._signature.parameters.keys()
        if missing:
            raise TypeError(f"{self.name} has no parameter {min(missing)!r}: `unjudged` is a list of its parameters' names")
        first = next(iter(self._signature.parameters), None)
        if first in ("self", "cls") and _is_written_in_a_class(function):
            self._unjudged.add(first)

    def prepare(self, args: tuple[object, ...], kwargs: dict[str, object]) -> tuple[Task, Call, Callable[[], object]]:
        """Copies the arguments, so that nobody can change them between the decision and the function."""
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        judged: dict[str, object] = {}
        for name, given in bound.arguments.items():
            if name in self._unjudged:
                continue
            value = bound.arguments[name] = _copy(name, given)
            kind = self._signature.parameters[name].kind
            if kind is inspect.Parameter.VAR_KEYWORD:
                judged = _with_keywords(judged, cast(dict[str, object], value))
            elif kind is not inspect.Parameter.VAR_POSITIONAL or value:
                judged[name] = value
        options = self._options
        call = Call(self.name, Encoded(encode(judged)), options.get("wait", True), options.get("on_wait"), options.get("cwd"))
        return options.get("task") or current_task(), call, lambda: self._function(*bound.args, **bound.kwargs)


def _is_written_in_a_class(function: object) -> bool:
    owner = getattr(function, "__qualname__", "").rpartition(".")[0]
    return inspect.isfunction(function) and owner != "" and not owner.endswith("<locals>")


def _copy(name: str, value: object) -> object:
    if type(value) in _IMMUTABLE:
        return value
    try:
        return copy.deepcopy(value)
    except Exception:
        raise malformed(f"{name!r} cannot be copied: pass plain data, or list it in `unjudged` if no agent chooses it") from None


def _with_keywords(judged: dict[str, object], keywords: dict[str, object]) -> dict[str, object]:
    # A keyword may have the name of a positional-only parameter, and would then be judged in its place.
    twice = judged.keys() & keywords.keys()
    if twice:
        raise malformed(f"the argument {min(twice)!r} is given twice")
    return judged | keywords


def _call(task: Task, call: Call, function: Callable[[], object]) -> object:
    run = task._start(call)
    token = _run.set(run)
    try:
        result = function()
    except Exception as error:
        failure = error
    except BaseException:
        run._abandon()
        raise
    else:
        if inspect.iscoroutine(result):
            result.close()  # it is refused below, and must not be left to warn
        return run._pass_on(result)
    finally:
        _run.reset(token)
    # Outside the handler, what is raised does not lead back to an exception with a secret.
    raise run._pass_on_error(failure)


async def _call_async(task: Task, call: Call, function: Callable[[], object]) -> object:
    interrupt = Interrupt()
    try:
        run = await in_thread(lambda: task._start(call, interrupt), Run._abandon)
    except asyncio.CancelledError:
        interrupt.set()
        raise
    token = _run.set(run)
    try:
        result = await _until_lost(run, cast(Callable[[], Awaitable[object]], function))
    except Exception as error:
        failure = error
    except BaseException:
        spawn(run._abandon)
        raise
    else:
        return await in_thread(lambda: run._pass_on(result))
    finally:
        _run.reset(token)
    raise await in_thread(lambda: run._pass_on_error(failure))


async def _until_lost(run: Run, function: Callable[[], Awaitable[object]]) -> object:
    """Cancels the coroutine, and not its caller, when the task ends. A timeout that is brought forward does just that."""
    loop = asyncio.get_running_loop()
    async with asyncio.timeout(None) as scope:

        def cancel() -> None:
            with contextlib.suppress(RuntimeError):  # it has returned meanwhile
                scope.reschedule(0)

        def from_another_thread() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(cancel)

        run._on_lost = from_another_thread
        # A busy loop may come to this call only after its task has ended.
        if run._lost:
            raise run._lost
        return await function()
