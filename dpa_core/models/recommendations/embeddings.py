"""The vectors of texts, kept between refits so that only new text is embedded."""

import logging
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from uuid import uuid4

import numpy as np
import polars as pl

from dpa_core.hashing import Hashes, stable_hash
from dpa_core.models.recommendations.encoder import Encoder, Vectors
from dpa_core.store.local_files import LocalFiles

logger = logging.getLogger(__name__)

_TEXTS_PER_FILE = 8192
"""So a kill loses under a minute of work."""
_MAX_STALE_SHARE = 0.2
_MAX_SPARE_FILES = 16


class Embeddings:
    """A folder for each model and advertiser. Any file there may be deleted or cut short."""

    def __init__(self, root: Path, encoder: Encoder) -> None:
        self._root = root
        self._encoder = encoder
        self._record = np.dtype([("key", np.uint64), ("vector", np.float16, encoder.dimensions)])
        self.embedded = 0
        """How many texts were not found, and went through the encoder."""

    def vectors(self, advertiser: str, texts: pl.Series) -> Vectors:
        """Give all of the advertiser's texts at once: the vectors of any others may be dropped."""
        keys, first, rows = np.unique(stable_hash(texts), return_index=True, return_inverse=True)
        folder = self._folder(advertiser)
        vectors = np.empty((len(texts), self._encoder.dimensions), np.float16)
        found, stored = np.zeros(len(keys), bool), 0
        for records in self._read(folder):
            places = np.searchsorted(keys, records["key"]).clip(max=len(keys) - 1)
            wanted = keys[places] == records["key"]
            vectors[first[places[wanted]]], found[places[wanted]] = records["vector"][wanted], True
            stored += len(records)

        missing = np.flatnonzero(~found)
        for start in range(0, len(missing), _TEXTS_PER_FILE):
            logger.info("%s: embedding titles, %s of %s done", advertiser, f"{start:,}", f"{len(missing):,}")
            part = missing[start : start + _TEXTS_PER_FILE]
            vectors[first[part]] = self._encoder.encode(texts.gather(first[part]).to_list())
            self._write(folder, keys[part], vectors[first[part]])
            self.embedded += len(part)

        files, starts = list(folder.iterdir()), range(0, len(keys), _TEXTS_PER_FILE)
        if stored - found.sum() > _MAX_STALE_SHARE * len(keys) or len(files) > len(starts) + _MAX_SPARE_FILES:
            for start in starts:
                rewritten = slice(start, start + _TEXTS_PER_FILE)
                self._write(folder, keys[rewritten], vectors[first[rewritten]])
            for path in files:
                path.unlink()
        repeats = np.flatnonzero(first[rows] != np.arange(len(texts)))
        vectors[repeats] = vectors[first[rows[repeats]]]
        return vectors

    def keep_only(self, advertisers: Iterable[str]) -> None:
        """Drops the vectors of other advertisers and of other models."""
        for folder in set(self._root.glob("*/")) - set(map(self._folder, advertisers)):
            shutil.rmtree(folder)

    def _folder(self, advertiser: str) -> Path:
        return self._root / f"{self._encoder.fingerprint}-{stable_hash(pl.Series([advertiser]))[0]:016x}"

    def _read(self, folder: Path) -> Iterator[np.ndarray]:
        for path in list(folder.glob("*.npy")):
            try:
                yield np.load(path)
            except (ValueError, EOFError):  # cut short by a kill
                path.unlink()

    def _write(self, folder: Path, keys: Hashes, vectors: Vectors) -> None:
        with LocalFiles(folder).create(f"{uuid4().hex}.npy") as file:
            np.save(file, np.rec.fromarrays([keys, vectors], dtype=self._record))
