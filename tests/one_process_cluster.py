"""The core's cluster in this process, as unkind as Spark may be: parcels come in pieces, in any order."""

import random
from collections import defaultdict
from dataclasses import dataclass, field, replace

from dpa_core.partitioned.cluster import NOTES
from dpa_core.partitioned.tutor import _MERGING


@dataclass(frozen=True)
class Places:
    workspace: object
    random: random.Random
    count: int
    parcels: dict = field(default_factory=dict)

    def send(self, work, count):
        sent = defaultdict(list)
        for place in range(self.count):
            for parcel in work(self.workspace, place, self._at(place)):
                assert parcel.place == NOTES or 0 <= parcel.place < count
                halves = parcel.rows.iter_slices(len(parcel.rows) // 2 + 1)
                sent[parcel.place] += [parcel._replace(rows=rows) for rows in halves] or [parcel]
        return replace(self, count=count, parcels=sent)

    def beside(self, other):
        both = {place: [*self._at(place), *other._at(place)] for place in range(self.count)}
        return replace(self, parcels=both)

    def gather(self, work, places):
        with _MERGING:  # an executor would read its models in another process
            return [work(self.workspace, place, self._at(place)) for place in places]

    def _at(self, place):
        parcels = self.parcels.get(place, [])
        return iter(self.random.sample(parcels, len(parcels)))


def one_process_cluster(workspace, seed=0):
    order = random.Random(seed)
    return lambda count: Places(workspace, order, count)
