"""Where events lie in time, as far as the listing and the id indexes tell with no event read."""

import numpy as np
import polars as pl
import sqlalchemy as sa

from dpa_core.hashing import stable_hash
from dpa_core.store.events import EventStore, Selection, overlapping_groups
from dpa_core.store.id_index import matches_in_indexes
from dpa_core.store.listing import listed_groups
from dpa_core.store.row_groups import in_chunks, read_groups, schema_for
from dpa_core.store.schema.events import event_files, event_row_groups

_FILE, _GROUP = event_files.c, event_row_groups.c
_LISTED = event_files.join(event_row_groups)
_SPANS = pl.Schema({"event_id": pl.String, "first_time": pl.Int64, "last_time": pl.Int64})
_IDS_PER_QUERY = 10_000


def group_sizes(store: EventStore, kind: str, selection: Selection) -> pl.DataFrame:
    """The `first_time` and `rows` of each row group that may hold selected events, in time order."""
    query = sa.select(_GROUP.first_time, _GROUP.rows).select_from(_LISTED)
    with store.database.read() as connection:
        rows = connection.execute(query.where(*overlapping_groups(kind, selection))).all()
    return pl.DataFrame(
        list(map(tuple, rows)), {"first_time": pl.Int64, "rows": pl.Int64}, orient="row"
    ).sort("first_time")


def locate(store: EventStore, kind: str, event_ids: pl.Series, selection: Selection) -> pl.DataFrame:
    """Spans from `first_time` to `last_time`. A selected event lies in one of those of its `event_id`."""
    event_ids = event_ids.drop_nulls().unique()
    if event_ids.is_empty():
        return _SPANS.to_frame()
    selected = (*overlapping_groups(kind, selection), _FILE.has_ids)
    with store.database.read() as connection:
        named = sa.select(_FILE.id_index).select_from(_LISTED).where(*selected).distinct()
        indexes = [name for name in connection.scalars(named) if name]
        unindexed = listed_groups(connection, store.files, *selected, _FILE.id_index.is_(None))
        places, groups = matches_in_indexes(store.files, indexes, stable_hash(event_ids))
        hits = np.unique(groups).tolist()
        spans: list[tuple[int, ...]] = []
        query = (
            sa.select(_GROUP.id, _GROUP.first_time, _GROUP.last_time).select_from(_LISTED).where(*selected)
        )
        for start in range(0, len(hits), _IDS_PER_QUERY):
            among = _GROUP.id.in_(hits[start : start + _IDS_PER_QUERY])
            spans += map(tuple, connection.execute(query.where(among)))
    times = pl.DataFrame(spans, dict.fromkeys(["group", *_SPANS.names()[1:]], pl.Int64), orient="row")
    found = pl.DataFrame({"event_id": event_ids.gather(places), "group": groups.astype(np.int64)})
    parts = [found.join(times, on="group").drop("group")]
    for chunk in in_chunks(unindexed):  # the newest few, and small
        events = read_groups(chunk, schema_for(["event_id"])).filter(
            pl.col("event_id").is_in(event_ids.implode())
        )
        parts.append(events.select("event_id", first_time="timestamp", last_time="timestamp"))
    return pl.concat(parts)
