"""Top-k retrieval beside bm25s (its numba back end), one thread each, on simulated Zipfian titles."""

import time
from collections.abc import Callable
from functools import partial

import bm25s
import numpy as np
import polars as pl
import typer

from benchmarks.words import invented_words, zipf
from dpa_core.models.translation.table import ENTRY_SCHEMA, POOLED, TranslationTable
from dpa_core.search.index import SearchIndex
from dpa_core.search.query import context_query
from dpa_core.search.terms import split_terms

_WORDS = 200_000
_TOPICS, _TOPIC_WORDS = 2000, 30
_TRANSLATED_WORDS, _TRANSLATIONS = 20_000, 10


def main(products: int = 1_000_000, queries: int = 500, k: int = 40) -> None:
    random = np.random.default_rng(0)
    words = invented_words(_WORDS, 5)
    titles = _titles(random, words, products)
    table = _table(random, words)
    searches = [
        " ".join(random.choice(titles[row].split(), random.integers(1, 5), replace=False))
        for row in random.integers(products, size=queries).tolist()
    ]
    pages = [" ".join(words.gather(zipf(random, _WORDS, 300))) for _ in range(queries)]

    SearchIndex.build(pl.DataFrame({"title": titles[:10]}))  # compiles it
    index, our_build = _timed(partial(SearchIndex.build, pl.DataFrame({"title": titles})))
    peer, peer_build = _timed(partial(_peer, titles))
    size = sum(array.nbytes for array in (*index.postings, index.terms, index.statistics.rarities))
    print(f"{products:,} products, an index of {size / 2**20:.0f} MiB, k = {k}")
    print(f"CPU seconds to index the text: {our_build:.1f}, and {peer_build:.1f} for bm25s\n")

    word_of = dict(zip(split_terms(words.to_list()).keys.tolist(), words, strict=True))
    print("| Query | Terms | µs | bm25s, µs | Speed over the peer's |\n| --- | --- | --- | --- | --- |")
    for name, contexts, translations in [
        ("A search", [([search], None) for search in searches], TranslationTable()),
        ("A search, translated", [([search], None) for search in searches], table),
        ("A page of 300 words, translated", [([], page) for page in pages], table),
    ]:
        # We start from the text. The peer gets its terms ready, all in one call, and no more than we use.
        terms = [_peer_terms(index, translations, context, word_of) for context in contexts]
        ours, theirs = _fastest(
            partial(_retrieve, index, translations, contexts, k),
            partial(peer.retrieve, terms, k=k, n_threads=1, show_progress=False),
        )
        times = f"{ours / queries * 1e6:,.0f} | {theirs / queries * 1e6:,.0f}"
        print(f"| {name} | {np.mean([*map(len, terms)]):.1f} | {times} | {theirs / ours:.1f} |")


def _titles(random: np.random.Generator, words: pl.Series, products: int) -> pl.Series:
    """Of 5 to 20 words. Half are of the product's topic, so that words come together as real ones do."""
    rows = np.repeat(np.arange(products), random.integers(5, 21, products))
    topics = zipf(random, _WORDS, _TOPICS * _TOPIC_WORDS).reshape(_TOPICS, -1)
    topical = topics[zipf(random, _TOPICS, products)[rows], zipf(random, _TOPIC_WORDS, len(rows))]
    chosen = np.where(random.random(len(rows)) < 0.5, topical, zipf(random, _WORDS, len(rows)))
    frame = pl.DataFrame({"row": rows, "word": words.gather(chosen)})
    return frame.group_by("row", maintain_order=True).agg("word")["word"].list.join(" ")


def _table(random: np.random.Generator, words: pl.Series) -> TranslationTable:
    """A full row for each common word, of words as common as those in titles."""
    contexts = words.gather(np.repeat(np.arange(_TRANSLATED_WORDS), _TRANSLATIONS))
    ads = words.gather(zipf(random, _WORDS, len(contexts)))
    keys = [split_terms(side.to_list()).keys for side in (contexts, ads)]
    columns = [[POOLED] * len(ads), contexts, ads, random.uniform(0.1, 2, len(ads)), *keys]
    return TranslationTable(pl.DataFrame(dict(zip(ENTRY_SCHEMA, columns, strict=True))).cast(ENTRY_SCHEMA))


def _peer(titles: pl.Series) -> bm25s.BM25:
    peer = bm25s.BM25(backend="numba")
    peer.index(bm25s.tokenize(titles.to_list(), stopwords=None, show_progress=False), show_progress=False)
    return peer


def _peer_terms(index: SearchIndex, table: TranslationTable, context: tuple, word_of: dict) -> list[str]:
    terms, _ = index.weigh(table.translate(context_query(*context), None))
    return [word_of[key] for key in index.terms[terms].tolist()]


def _retrieve(index: SearchIndex, table: TranslationTable, contexts: list[tuple], k: int) -> None:
    for context in contexts:
        index.top(table.translate(context_query(*context), None), k)


def _timed(work: Callable) -> tuple:
    start = time.process_time()
    return work(), time.process_time() - start


def _fastest(*rivals: Callable) -> np.ndarray:
    """They take turns, so that a busy spell slows both. The first round also compiles."""
    return np.min([[_timed(work)[1] for work in rivals] for _ in range(8)], axis=0)


if __name__ == "__main__":
    typer.run(main)
