"""From stored events to each round's examples: labelled by slice of time, given features by user."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from dpa_core.chain.stretches import Stretch
from dpa_core.features.audience import History, Past
from dpa_core.features.history import HISTORY_FEATURES, fill, lacks
from dpa_core.features.logged import prepare
from dpa_core.features.stored import StoredFeatures, past_events
from dpa_core.models.delays import Delays
from dpa_core.partitioned.cluster import NOTES, Parcel, Places, read_notes
from dpa_core.partitioned.rounds import Round
from dpa_core.partitioned.slices import Slicer
from dpa_core.partitioned.users import by_user
from dpa_core.store.events import Selection
from dpa_core.store.links import MAX_SKEW
from dpa_core.store.row_groups import CHUNK_ROWS
from dpa_core.store.sorting import sort_order
from dpa_core.workspace import Workspace

_EXAMPLES = "examples"
_OUTCOME = ("_step", "_label", "_weight", "_count")


def deal(slicer: Slicer, stretch: Stretch, delays: Delays, rounds: Sequence[Round]) -> Places:
    """At each round's places, its partitions' examples, labelled by the partition's number.

    `delays` takes in the stretch.
    """
    users = _label(slicer, stretch, delays)
    asking = [note.rows for note in read_notes(users)]
    derived = sorted({name for each in asking for name in each["feature"]})
    if derived:
        times = pl.concat(asking)["timestamp"].to_numpy()
        for past in _pasts(slicer, derived, int(times.min()), int(times.max())):
            users = users.beside(past)
    return users.send(_Featuring(slicer.recipe.feature_names, derived, rounds), rounds[-1].places.stop)


def _label(slicer: Slicer, stretch: Stretch, delays: Delays) -> Places:
    """The examples, by user. The notes say which history features they lack, and from when until when."""
    recipe, brief, partitions, end = slicer.recipe, slicer.brief, slicer.partitions, stretch.after.marks.end
    unlearned = recipe.unlearned(stretch.before, end, stretch.released)
    slices, clicks = slicer.for_labels(stretch.before.marks, end, unlearned)
    features = StoredFeatures(recipe.store, recipe.batch, recipe.feature_names, lambda _: ())
    derivable = features.derived
    columns = list(dict.fromkeys([*features.columns_among(recipe.columns), "user_id"]))

    def match(workspace: Workspace, number: int, clicks: Iterator[Parcel]) -> Iterator[Parcel]:
        due = slices.recipe(brief.recipe(workspace), number, clicks).due_clicks(stretch)
        yield Parcel(number, "clicks", due)
        yield Parcel(NOTES, "lags", due.group_by("_step", "_lag").agg(_alike=pl.len().cast(pl.Int64)))

    matched = clicks.send(match, len(slices))
    exposure = recipe.follow(delays, stretch, pl.concat(note.rows for note in read_notes(matched)))

    def label(workspace: Workspace, number: int, parcels: Iterator[Parcel]) -> Iterator[Parcel]:
        due = pl.concat(parcel.rows for parcel in parcels)
        own = slices.recipe(brief.recipe(workspace), number, ())
        for events in own.examples(stretch, due, exposure, columns):
            yield from by_user(
                events["timestamp", "_time", "_key", *_OUTCOME, *columns], _EXAMPLES, partitions
            )
            if lacking := [name for name in derivable if lacks(events, name).any()]:
                times = pl.concat([events["timestamp"].bottom_k(1), events["timestamp"].top_k(1)]).to_frame()
                yield Parcel(NOTES, "asking", times.join(pl.DataFrame({"feature": lacking}), how="cross"))

    return matched.send(label, partitions)


def _pasts(slicer: Slicer, derived: list[str], first: int, last: int) -> Iterator[Places]:
    """Of each kind of event that those features need, by user."""
    features = [HISTORY_FEATURES[name] for name in derived]
    for kind in sorted({kind for feature in features for kind in feature.needs}):
        needing = [feature for feature in features if kind in feature.needs]
        columns = sorted({column for feature in needing for column in feature.needs[kind]})
        start = first - max(feature.span for feature in needing)
        yield _past(slicer, kind, columns, Selection(slicer.recipe.batch, start, last))


def _past(slicer: Slicer, kind: str, columns: list[str], selection: Selection) -> Places:
    brief, partitions = slicer.brief, slicer.partitions
    slices = slicer.slices("impressions" if kind == "clicks" else kind, selection)
    if kind == "clicks":
        early = Selection(selection.batch, (selection.start or 0) - MAX_SKEW, selection.end)
        places = slicer.clicks(early, [*columns, "cost_micros"], slices, Selection(early.batch), implied=True)
    else:
        places = slicer.cluster(len(slices))
    kept = ["timestamp", *columns, *(["_clicked_at", "_key"] if kind == "clicks" else [])]

    def read(workspace: Workspace, number: int, clicks: Iterator[Parcel]) -> Iterator[Parcel]:
        store = slices.recipe(brief.recipe(workspace), number, clicks).store
        for events in past_events(store, kind, columns, selection):
            for parcel in by_user(events.drop_nulls("user_id"), kind, partitions):
                yield parcel._replace(rows=parcel.rows[kept])

    return places.send(read, partitions)


@dataclass(frozen=True)
class _Featuring:
    """One partition's examples are put in order, given their features and cut into rounds."""

    features: list[str]
    derived: list[str]
    rounds: Sequence[Round]

    def __call__(self, _: Workspace, partition: int, parcels: Iterator[Parcel]) -> Iterator[Parcel]:
        with TemporaryDirectory(prefix="dpa-past-") as scratch:
            examples, past = _unpack(parcels, Path(scratch))
            if not examples:
                return
            events = _in_order(pl.concat(examples, rechunk=True))
            examples.clear()
            history = History(past, lambda _: [events], [HISTORY_FEATURES[name] for name in self.derived])
            steps = events["_step"].to_numpy()
            for each in self.rounds:
                first, last = steps.searchsorted([each.step, each.step + 1]).tolist()
                for part in events[first:last][each.rows(last - first)].iter_slices(CHUNK_ROWS):
                    values = prepare(fill(history, part, self.derived), self.features)
                    rows = part[*_OUTCOME, "_row"].hstack(values.get_columns())
                    yield Parcel(each.place_of(partition), str(partition), rows)


def _unpack(parcels: Iterable[Parcel], scratch: Path) -> tuple[list[pl.DataFrame], Past]:
    """The past may be a month long, so it waits on disk and streams by, as it does in one process."""
    examples, files = [], defaultdict(list)
    for number, (_, label, rows) in enumerate(parcels):
        if label == _EXAMPLES:
            examples.append(rows)
        else:
            files[label].append(scratch / str(number))
            rows.write_ipc(files[label][-1], compression="lz4")

    def past(kind: str, *_: object) -> Iterable[pl.DataFrame]:
        parts = (pl.read_ipc(path.read_bytes()) for path in files[kind])
        if kind == "clicks" and files[kind]:  # the stored order decides which of equal times are the latest
            return [pl.concat(parts).sort("_clicked_at", "_key")]
        return parts

    return examples, past


def _in_order(events: pl.DataFrame) -> pl.DataFrame:
    """The single process's. A slow click's positive precedes its undone negative, and that a rehearsal."""
    counts = events["_count"].to_numpy()
    order = sort_order(events["_time"].to_numpy(), events["_key"].to_numpy(), np.where(counts, -counts, 2))
    return events[order].with_row_index("_row")
