"""The objects of a JSON file: one on each line, in an array, or indented one after another."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import IO, Any

from dpa_core.errors import DpaError
from dpa_core.feeds.source import MAX_NESTING, Source

MAX_OBJECT_CHARACTERS = 16 << 20
MAX_BLOCK_LINES = 10_000
"""So many rows with the most columns allowed still fit in a chunk."""

_BLOCK_CHARACTERS = 1 << 20
_LINES_CHARACTERS = 4 << 20
_BETWEEN_OBJECTS = re.compile(r"[\s,]*")


def distinct_members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a key is repeated")
    return members


def _constant(name: str) -> str | None:
    return None if name == "NaN" else name


# Numbers stay text. The columnar JSON readers pass them through floats, and fail a block for one bad line.
DECODER = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=_constant, object_pairs_hook=distinct_members
)


@dataclass(slots=True)
class JsonObject:
    number: int
    """Its line, where each has one. Otherwise its place among the file's objects."""
    members: dict[str, Any] | None
    """None if the text is not one object with distinct keys."""
    text: str
    progress: float


@dataclass(frozen=True)
class Lines:
    """Consecutive lines of a file, with their ends."""

    first_number: int
    texts: list[bytes]
    progress: float


def json_objects(source: Source) -> Iterator[JsonObject]:
    """A broken line of JSON Lines is one bad object. Any other broken JSON refuses the file."""
    if has_whole_lines(source):
        for lines in blocks_of_lines(source, MAX_BLOCK_LINES):
            yield from objects_on(source, lines, range(len(lines.texts)))
        return
    with source.open_text() as file:
        number = done = 0
        try:
            for number, value, text in _stream(source, file):
                done += len(text)
                yield _object(number, value, text, min(done / source.size, 0.99))
        except RecursionError as error:
            raise too_deep(source, number + 1) from error


def has_whole_lines(source: Source) -> bool:
    with source.open_text() as file:
        first_line = re.split("[\r\n]", file.read(_BLOCK_CHARACTERS).lstrip(), maxsplit=1)[0].rstrip()
    return not first_line.startswith("[") and (
        len(first_line) > _BLOCK_CHARACTERS // 2 or not first_line.endswith(("{", "[", ","))
    )


def blocks_of_lines(source: Source, most_lines: int) -> Iterator[Lines]:
    number, done = 1, 0
    with source.open_text() as file:
        while text := file.read(_LINES_CHARACTERS):
            texts = (text + file.readline(MAX_OBJECT_CHARACTERS + 1)).encode().splitlines(keepends=True)
            for start in range(0, len(texts), most_lines):
                block = texts[start : start + most_lines]
                done += sum(map(len, block))
                yield Lines(number + start, block, min(done / source.size, 0.99))
            number += len(texts)


def objects_on(source: Source, lines: Lines, places: Iterable[int]) -> Iterator[JsonObject]:
    """Those on some of the lines. A blank line has none."""
    for place in places:
        number, line = lines.first_number + place, lines.texts[place].decode()
        if len(line) > MAX_OBJECT_CHARACTERS:
            raise _too_long(source, number)
        if line.isspace():
            continue
        try:
            each = _object(number, DECODER.decode(line), line.rstrip(), lines.progress)
        except ValueError:
            each = JsonObject(number, None, line.rstrip(), lines.progress)
        except RecursionError as error:
            raise too_deep(source, number) from error
        yield each


def too_deep(source: Source, number: int) -> DpaError:
    return DpaError(
        f"{source.path}: row {number} nests deeper than {MAX_NESTING} levels, the limit. Flatten the events."
    )


def _object(number: int, value: object, text: str, progress: float) -> JsonObject:
    is_whole = "\\u" not in text or _is_unicode(value)
    return JsonObject(number, value if isinstance(value, dict) and is_whole else None, text, progress)


def _stream(source: Source, file: IO[str]) -> Iterator[tuple[int, Any, str]]:
    """An outermost array is never held whole."""
    text, start, line, in_array, numbers = "", 0, 1, False, count(1)
    while True:
        if gap := _BETWEEN_OBJECTS.match(text, start):
            start = gap.end()
        if text.startswith("]" if in_array else "[", start):
            start, in_array = start + 1, not in_array
            continue
        try:
            value, end = DECODER.raw_decode(text, start)
        except ValueError as error:
            if len(text) - start > MAX_OBJECT_CHARACTERS:
                raise _too_long(source, next(numbers)) from error
            if more := file.read(max(_BLOCK_CHARACTERS, len(text) - start)):
                text, start, line = text[start:] + more, 0, line + text.count("\n", 0, start)
                continue
            if start == len(text) and not in_array:
                return
            line += text.count("\n", 0, getattr(error, "pos", start))
            raise DpaError(
                f"{source.path} is cut off or broken JSON (line {line}: {getattr(error, 'msg', error)}). "
                "Export it again."
            ) from error
        if end - start > MAX_OBJECT_CHARACTERS:
            raise _too_long(source, next(numbers))
        yield next(numbers), value, text[start:end]
        start = end


def _too_long(source: Source, number: int) -> DpaError:
    return DpaError(
        f"{source.path}: row {number} is broken JSON, or longer than {MAX_OBJECT_CHARACTERS >> 20} MiB, the "
        "limit. Put one event or request on each line."
    )


def _is_unicode(value: object) -> bool:
    try:
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeError:  # half a surrogate pair
        return False
    return True
