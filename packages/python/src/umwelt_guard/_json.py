"""JSON that means just what the value does, so that the policy judges what the tool gets."""

import dataclasses
import datetime
import enum
import json
import math
from collections.abc import Iterable
from decimal import Decimal
from pathlib import PurePath
from typing import TypeAlias, TypeVar
from uuid import UUID

from ._refusal import Refusal, malformed, nonsense

Json: TypeAlias = bool | int | Decimal | str | list["Json"] | dict[str, "Json"] | None
Object: TypeAlias = dict[str, Json]

_MAX_DEPTH = 200  # as deep as the broker reads; it also ends a cycle
_T = TypeVar("_T")
_decoder = json.JSONDecoder(parse_float=Decimal)


@dataclasses.dataclass(frozen=True)
class Encoded:
    """A value that is JSON already."""

    text: str


def encode(value: object, name: str = "", depth: int = 0) -> str:
    """Refuses what JSON cannot say, such as NaN. `name` is the argument's, for the message."""
    if depth > _MAX_DEPTH:
        raise malformed(f"the arguments nest more than {_MAX_DEPTH} deep, or hold themselves")
    match value:
        case enum.Enum():
            return encode(value.value, name, depth + 1)
        case str():
            return _encode_text(value, name)
        case None:
            return "null"
        case bool():
            return "true" if value else "false"
        case int() if value.bit_length() < 10_000:
            return int.__repr__(value)
        case float() if math.isfinite(value):
            return float.__repr__(value)
        case Decimal() if value.is_finite():
            return Decimal.__str__(value)
        case int() | float() | Decimal():
            raise _unfit(name, "not a finite number of a usable size")
        case dict():
            return _encode_members(value.items(), name, depth)
        case list() | tuple() | set() | frozenset():
            return "[" + ",".join([encode(item, name, depth + 1) for item in value]) + "]"
        case Encoded():
            return value.text
        case PurePath() | UUID():
            return _encode_text(str(value), name)
        case datetime.date() | datetime.time():
            return _encode_text(value.isoformat(), name)
    return _encode_members(_fields_of(value, name), name, depth)


def _encode_text(text: str, name: str) -> str:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise _unfit(name, "text that is not valid Unicode") from None
    return json.encoder.encode_basestring(text)


def _encode_members(members: Iterable[tuple[object, object]], name: str, depth: int) -> str:
    parts = []
    for key, item in members:
        if not isinstance(key, str):
            raise _unfit(name, "a dict with a key that is no string")
        parts.append(f"{_encode_text(key, name)}:{encode(item, name or key, depth + 1)}")
    return "{" + ",".join(parts) + "}"


def _fields_of(value: object, name: str) -> Iterable[tuple[object, object]]:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    if hasattr(type(value), "model_fields") and isinstance(value, Iterable):
        return value  # a pydantic model yields its fields, the extra ones too
    raise _unfit(name, f"of type {type(value).__name__}")


def _unfit(name: str, what: str) -> Refusal:
    return malformed(
        f"{name[:80]!r} is {what}, which a policy cannot judge: pass plain data, or list it in `unjudged` if no agent chooses it"
    )


def decode(data: bytes) -> Object:
    """Reads an answer. A fraction becomes a Decimal, so that an approver sees the true amount."""
    try:
        answer = _decoder.decode(data.decode())
    except (ValueError, RecursionError):
        raise nonsense() from None
    return expect(dict, answer)


def expect(kind: type[_T], value: object) -> _T:
    """Returns a part of an answer, if it is of the kind that the service promises."""
    if not isinstance(value, kind):
        raise nonsense()
    return value
