import copy
import dataclasses
import inspect
import types
from collections import deque
from collections.abc import AsyncIterable, Callable, Iterator, Mapping
from decimal import Decimal

from ._refusal import malformed


class Texts:
    """All the text and bytes in a result, in one buffer for the broker to search.

    Masking keeps offsets, so a result that held a secret can be put together again in its own shape.
    """

    def __init__(self, value: object) -> None:
        self._value = value
        self._pieces: dict[bytes, None] = {}
        _Walk(lambda piece: self._pieces.setdefault(piece) or piece).over(value)
        # A NUL keeps two pieces from being taken for one.
        self.data = b"\0".join(self._pieces)

    def rebuild(self, masked: bytes) -> object:
        """Returns the result with its secrets masked. The parts that held none are the same objects."""
        if masked is self.data:
            return self._value
        replacements, at = {}, 0
        for piece in self._pieces:
            replacements[piece] = masked[at : at + len(piece)]
            at += len(piece) + 1
        return _Walk(replacements.__getitem__).over(self._value)


class _Walk:
    """Shows each piece of a value to `visit`, and returns the value itself unless that changes one."""

    def __init__(self, visit: Callable[[bytes], bytes]) -> None:
        self._visit = visit
        # Each object is kept beside what it became, so that no other can take its id.
        self._done: dict[int, tuple[object, object]] = {}
        self._entered: set[int] = set()
        self._in_cycle: set[int] = set()

    def over(self, value: object) -> object:
        match value:
            case None | bool():
                return value
            case str():
                return self._text(value) or value
            case int() | float() | Decimal():
                return self._text(str(value)) or value
            case bytes() | bytearray() | memoryview():
                masked = self._visit(bytes(value))
                return value if masked == bytes(value) else masked
        key = id(value)
        if key in self._done:
            return self._done[key][1]
        if key in self._entered:
            self._in_cycle.add(key)
            return value
        self._entered.add(key)
        walked = self._container(value)
        if walked is not value and key in self._in_cycle:
            raise malformed("it holds a secret, and holds itself")  # the copy would still lead back to the original
        self._done[key] = (value, walked)
        return walked

    def _text(self, text: str) -> str | None:
        """Returns the masked text, if it held a secret."""
        piece = text.encode(errors="surrogatepass")
        masked = self._visit(piece)
        return None if masked == piece else masked.decode(errors="replace")

    def _changed(self, parts: list[object]) -> list[object] | None:
        walked = [self.over(part) for part in parts]
        return walked if any(new is not old for new, old in zip(walked, parts, strict=True)) else None

    def _container(self, value: object) -> object:
        if isinstance(value, Mapping):
            flat = self._changed([part for pair in value.items() for part in pair])
            return dict(zip(flat[::2], flat[1::2], strict=True)) if flat else value
        for kind in (list, tuple, set, frozenset, deque):
            if isinstance(value, kind):
                items = self._changed(list(value))
                return getattr(value, "_make", kind)(items) if items else value  # a named tuple has _make
        if isinstance(value, Iterator | AsyncIterable) or inspect.isawaitable(value):
            raise malformed("it holds an iterator, a file or an awaitable, which cannot be searched for secrets: read it in the tool")
        return self._instance(value)

    def _instance(self, value: object) -> object:
        """Searches the public attributes, and what the object prints as. Private ones may lead anywhere."""
        if isinstance(value, type | types.ModuleType | types.FunctionType):
            return value
        slots = [name for kind in type(value).__mro__ for name, member in vars(kind).items() if inspect.ismemberdescriptor(member)]
        names = [name for name in (*getattr(value, "__dict__", ()), *slots) if not name.startswith("_") and hasattr(value, name)]
        if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value)]
        parts = self._changed([getattr(value, name) for name in names])
        texts = {show: self._text(show(value)) for show in (str, repr)}
        rebuilt = value
        if parts:
            rebuilt = copy.copy(value)
            for name, part in zip(names, parts, strict=True):
                object.__setattr__(rebuilt, name, part)
        for show, masked in texts.items():
            # The secret is somewhere that cannot be reached, so only the text is left.
            if masked is not None and show(rebuilt) != masked:
                return masked
        return rebuilt
