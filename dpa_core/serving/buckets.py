"""Which bucket of the experiment a request falls in."""

import json
import math
from collections.abc import Mapping
from typing import NamedTuple

from dpa_core.hashing import hash_texts, hash_under
from dpa_core.serving.experiment_settings import MILLION, ExperimentSettings
from dpa_core.serving.request import AdRequest
from dpa_core.text import one_text

LABELS = ("experiment_id", "bucket")


class Bucket(NamedTuple):
    """A part of the users, and of every budget. The default is all of them, when no experiment runs."""

    experiment_id: str = ""
    split: int = 0
    """A hash of all the experiment's shares. When they change, what is left of a budget is split anew."""
    name: str = ""
    """Empty for the rest: the users in none of the experiment's buckets."""
    millionths: int = MILLION

    @property
    def share(self) -> float:
        return self.millionths / MILLION

    @property
    def account(self) -> tuple[str, int, str]:
        """What its spend is kept under."""
        return self.experiment_id, self.split, self.name

    @property
    def title(self) -> str:
        return f"bucket {self.name}" if self.name else "the rest of the traffic"

    def labels(self, context: Mapping[str, str]) -> dict[str, str]:
        """What its events log of `LABELS`. A caller's own hold only while no experiment runs."""
        if not self.experiment_id:
            return {name: context[name] for name in LABELS if name in context}
        return {"experiment_id": self.experiment_id, "bucket": self.name} if self.name else {}


EVERYONE = Bucket()


class Assignment:
    """Weighted rendezvous hashing: each bucket draws a waiting time for the user, and the shortest wins.

    A draw depends on the experiment's id, the bucket's name and the user alone. So when shares change, a
    user moves only to a bucket that has grown by a greater factor than their own.
    """

    def __init__(self, experiment: ExperimentSettings) -> None:
        shares = {name: bucket.millionths for name, bucket in sorted(experiment.buckets.items())}
        if rest := MILLION - sum(shares.values()):
            shares[""] = rest
        seed, split = hash_texts([experiment.id or "", json.dumps(shares)]).tolist()
        self._seeds = hash_texts(shares, seed)
        self.buckets = [EVERYONE]
        if experiment.id:
            self.buckets = [Bucket(experiment.id, split >> 32, *share) for share in shares.items()]

    def of_user(self, user_id: str) -> Bucket:
        draws = zip(hash_under(user_id, self._seeds).tolist(), self.buckets, strict=True)
        return min((-math.log((draw + 1) / 2**64) / bucket.millionths, bucket) for draw, bucket in draws)[1]

    def of(self, request: AdRequest) -> Bucket:
        """One with no user id goes by its own."""
        if len(self.buckets) == 1:
            return self.buckets[0]
        return self.of_user(one_text(request.user.id or "") or request.id)
