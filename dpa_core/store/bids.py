"""The bid modifiers of broad campaigns, and each change to them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields

import sqlalchemy as sa

from dpa_core.store.database import Database
from dpa_core.store.schema.bids import bid_changes

_CHANGE = bid_changes.c

BidKey = tuple[str, str, str]
"""An advertiser's id, its campaign's, and a DPA type."""


@dataclass(frozen=True)
class BidChange:
    time: int
    advertiser_id: str
    campaign_id: str
    dpa_type: str
    previous: float | None
    modifier: float
    reason: str
    estimate: float
    """The modifier at which the type's CPA would equal the target."""
    pace: float
    """The campaign's: under 1 while its budget runs out, and over 1 while it wins too little to learn."""
    target_cpa_micros: int
    cpa_micros: int | None
    """Allowing for delay. This and the rest are over the look-back."""
    spend_micros: int
    clicks: int
    conversions: int

    @property
    def key(self) -> BidKey:
        return self.advertiser_id, self.campaign_id, self.dpa_type


class BidLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    def newest(self) -> int:
        """0 when there is no change."""
        with self._database.read() as connection:
            return connection.scalar(sa.select(sa.func.max(_CHANGE.number))) or 0

    def in_force(self) -> dict[BidKey, BidChange]:
        return {change.key: change for change in self._read(_CHANGE.current == sa.true())}

    def since(self, time: int, advertiser_id: str | None = None) -> list[BidChange]:
        """Oldest first."""
        own = [] if advertiser_id is None else [_CHANGE.advertiser_id == advertiser_id]
        return self._read(_CHANGE.time >= time, *own)

    def in_force_since(self, time: int) -> list[BidChange]:
        """Oldest first: those that held at that time, however old, and all that have followed."""
        key = _CHANGE.advertiser_id, _CHANGE.campaign_id, _CHANGE.dpa_type
        held = sa.select(sa.func.max(_CHANGE.number)).where(_CHANGE.time < time).group_by(*key)
        return [*self._read(_CHANGE.number.in_(held.correlate(None))), *self.since(time)]

    def record(self, changes: Sequence[BidChange]) -> None:
        """All or none. They replace all the modifiers of their campaigns."""
        with self._database.write() as connection:
            for owner, name in {change.key[:2] for change in changes}:
                own = _CHANGE.advertiser_id == owner, _CHANGE.campaign_id == name
                replaced = bid_changes.update().where(_CHANGE.current == sa.true(), *own)
                connection.execute(replaced.values(current=False))
            if changes:
                connection.execute(bid_changes.insert().values(current=True), list(map(asdict, changes)))

    def _read(self, *conditions: sa.ColumnElement[bool]) -> list[BidChange]:
        query = sa.select(*(_CHANGE[field.name] for field in fields(BidChange))).where(*conditions)
        with self._database.read() as connection:
            return [BidChange(**row) for row in connection.execute(query.order_by(_CHANGE.number)).mappings()]
