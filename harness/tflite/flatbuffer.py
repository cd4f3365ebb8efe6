"""The few FlatBuffers constructs that a model's frame needs.

The generated classes of the `flatbuffers` package take longer over a small model than Vela takes to
compile it, so they serve only the option tables, whose results can be cached.
"""

from collections.abc import Sequence
from functools import cache
from struct import Struct, pack, unpack_from
from typing import Any

_ALIGNMENT = 16
_ENTRY = _ALIGNMENT - 4
_unsigned_at = Struct("<I").unpack_from
_signed_at = Struct("<i").unpack_from
_short_at = Struct("<H").unpack_from
_MOST_FIELDS = 16
_FIELD_OFFSETS = [Struct(f"<{count}H").unpack_from for count in range(_MOST_FIELDS + 1)]
_NO_FIELDS = (0,) * _MOST_FIELDS


class Table:
    """A table being read. Damage surfaces as `struct.error` or `ValueError`."""

    __slots__ = ("_fields", "buffer", "position")

    def __init__(self, buffer: bytes, pointer: int) -> None:
        self.buffer = buffer
        self.position = position = pointer + _unsigned_at(buffer, pointer)[0]
        vtable = position - _signed_at(buffer, position)[0]
        count = _short_at(buffer, vtable)[0] // 2 - 2
        if vtable < 0 or count < 0:
            raise ValueError("a table has no layout")
        offsets = _FIELD_OFFSETS[count if count < _MOST_FIELDS else _MOST_FIELDS]
        self._fields: tuple[int, ...] = offsets(buffer, vtable + 4) + _NO_FIELDS

    def has(self, slot: int) -> bool:
        return self._fields[slot] != 0

    def alone(self) -> tuple[bytes, int]:
        """A buffer with only this table, without what it points to, and the table's position there."""
        buffer, start = self.buffer, self.position
        vtable = start - _signed_at(buffer, start)[0]
        layout_size, size = unpack_from("<HH", buffer, vtable)
        layout = buffer[vtable : vtable + layout_size]
        return layout + pack("<i", len(layout)) + buffer[start + 4 : start + size], len(layout)

    def scalar(self, slot: int, code: str, default: int = 0) -> int:
        offset = self._fields[slot]
        return unpack_from(code, self.buffer, self.position + offset)[0] if offset else default

    def table(self, slot: int) -> "Table | None":
        offset = self._fields[slot]
        return Table(self.buffer, self.position + offset) if offset else None

    def tables(self, slot: int, most: int) -> list["Table"]:
        start, count = self._vector(slot, 4, most)
        return [Table(self.buffer, pointer) for pointer in range(start, start + 4 * count, 4)]

    def numbers(self, slot: int, code: str, most: int) -> tuple[Any, ...]:
        start, count = self._vector(slot, 1, most)
        return unpack_from(f"<{count}{code}", self.buffer, start) if count else ()

    def raw(self, slot: int) -> bytes:
        start, count = self._vector(slot, 1, len(self.buffer))
        return self.buffer[start : start + count]

    def text(self, slot: int) -> str:
        return self.raw(slot).decode(errors="replace")

    def _vector(self, slot: int, item_size: int, most: int) -> tuple[int, int]:
        offset = self._fields[slot]
        if not offset:
            return 0, 0
        buffer = self.buffer
        pointer = self.position + offset
        start = pointer + _unsigned_at(buffer, pointer)[0] + 4
        count = _unsigned_at(buffer, start - 4)[0]
        if start + count * item_size > len(buffer):
            raise ValueError("a list runs past the end of the file")
        if count > most:
            raise ValueError(f"a list has {count} entries, above the limit of {most}")
        return start, count


Piece = tuple[bytes, int]
"""A finished object and the offset at which to point. Pieces are whole multiples of 16 bytes, so
they stay aligned wherever they are joined, and each vector's contents start on a boundary."""


def piece(content: bytes, entry: int) -> Piece:
    return content + bytes(-len(content) % _ALIGNMENT), entry


def raw_vector(content: bytes) -> Piece:
    # The zero that follows lets the same piece serve as a string.
    padding = bytes(_ALIGNMENT - len(content) % _ALIGNMENT)
    return pack("<12xI", len(content)) + content + padding, _ENTRY


def number_vector(code: str, values: Sequence[float]) -> Piece:
    return piece(pack(f"<12xI{len(values)}{code}", len(values), *values), _ENTRY)


def table_vector(items: Sequence[Piece]) -> Piece:
    return _join(len(items), items, b"")


def table(*fields: int | Piece | None) -> Piece:
    """A table with `fields` by slot. Every scalar takes four bytes, which narrower ones can read too."""
    present = [value for value in fields if value is not None]
    vtable = _vtable(tuple([value is not None for value in fields]))
    return _join(-4 * (len(present) + 1), present, vtable)


def finish(root: Piece, identifier: bytes) -> bytes:
    return pack("<I4s8x", _ALIGNMENT + root[1], identifier) + root[0]


@cache
def _vtable(present: tuple[bool, ...]) -> bytes:
    offsets = [4 * sum(present[: slot + 1]) if used else 0 for slot, used in enumerate(present)]
    return pack(f"<{len(present) + 2}H", 2 * len(present) + 4, 4 * sum(present) + 4, *offsets)


def _join(first_word: int, values: Sequence[int | Piece], trailer: bytes) -> Piece:
    head_size = _ALIGNMENT + 4 * len(values) + len(trailer)
    padding = -head_size % _ALIGNMENT
    distance = head_size + padding - _ALIGNMENT
    words, children = [], []
    for value in values:
        if isinstance(value, int):
            words.append(value)
        else:
            words.append(distance + value[1])
            children.append(value[0])
            distance += len(value[0])
        distance -= 4
    head = pack(f"<12xi{len(words)}i", first_word, *words)
    return b"".join([head, trailer, bytes(padding), *children]), _ENTRY
