"""Bad rows, counted and written as JSON Lines."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import polars as pl

from dpa_core.feeds.faults import BadRow
from dpa_core.store.files import SPARE, FileStore
from dpa_core.store.tombstones import Tombstones
from dpa_core.text import as_text

_BLOCK_LINES = 10_000
_CELL, _WORD = r'[^,;|\t"]+', r"""[^,;|\s"':{}\[\]\\]+"""


class Rejects:
    def __init__(self, scratch: Path) -> None:
        self._path = scratch / "rejects.jsonl"
        self._first: dict[str, BadRow] = {}
        self.reasons: Counter[str] = Counter()

    @property
    def count(self) -> int:
        return self.reasons.total()

    def add(self, bad_rows: Iterable[BadRow]) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            for bad in bad_rows:
                self._first.setdefault(bad.cause, bad)
                self.reasons[bad.cause] += 1
                file.write(json.dumps(vars(bad), default=str) + "\n")

    def examples(self) -> list[BadRow]:
        """The first row with each cause, commonest cause first."""
        return [self._first[cause] for cause, _ in self.reasons.most_common()]

    def save(self, files: FileStore, name: str, tombstones: Tombstones) -> int:
        """Returns the number of rows left out because they name a forgotten user."""
        with files.create(name) as file:
            return _copy(self._path, file, tombstones)


def forget_rejects(files: FileStore, tombstones: Tombstones) -> int:
    """Removes the rows that name a forgotten user from all rejects files, and returns their number."""
    stored, removed = [file.name for file in files.walk("rejects")], 0
    files.delete(*(name for name in stored if name.endswith(SPARE)))  # left by a kill
    for name in (name for name in stored if name.endswith(".jsonl")):
        with files.borrow(name) as path:
            if any(theirs for _, theirs in _judged_lines(path, tombstones)):
                with files.rewrite(name) as file:
                    removed += _copy(path, file, tombstones)
    return removed


def _copy(path: Path, file: BinaryIO, tombstones: Tombstones) -> int:
    left_out = 0
    for line, theirs in _judged_lines(path, tombstones):
        if theirs:
            left_out += 1
        else:
            file.write(line)
    return left_out


def _judged_lines(path: Path, tombstones: Tombstones) -> Iterator[tuple[bytes, bool]]:
    """Any cell or word may be the id: a bad row has the file's own column names, or no cells at all."""
    with path.open("rb") as file:
        while lines := list(islice(file, _BLOCK_LINES)):
            theirs = _naming(lines, tombstones) if tombstones else set()
            yield from ((line, number in theirs) for number, line in enumerate(lines))


def _naming(lines: list[bytes], tombstones: Tombstones) -> set[int]:
    texts = [(number, text) for number, line in enumerate(lines) for text in _texts(line)]
    text = pl.col("text")
    words = (
        pl.DataFrame(texts, {"line": pl.Int64, "text": pl.String}, orient="row")
        .select("line", word=pl.concat_list(text, text.str.extract_all(_CELL), text.str.extract_all(_WORD)))
        .explode("word")
    )
    return set(words["line"].filter(tombstones.cover(as_text(words["word"]).to_frame("user_id"))))


def _texts(line: bytes) -> list[str]:
    try:
        row = json.loads(line)
    except ValueError:  # cut off by a kill
        return [line.decode(errors="replace")]
    return [str(cell) for cell in (row["value"], *(row["cells"] or {}).values()) if cell is not None]
