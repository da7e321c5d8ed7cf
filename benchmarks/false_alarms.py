"""How often a report calls a difference significant when there is none: simulated A/A tests.

Each test has users of its own, whom the ad server's assignment deals out. Their requests follow a Pareto law
of infinite variance, and their CTRs and CPCs log-normal ones.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl
import typer

from dpa_core.reporting.figures import SIGNIFICANCE, Lift
from dpa_core.reporting.performance import Lifts
from dpa_core.reporting.sizes import known_sizes
from dpa_core.reporting.tallies import NAMES, Sums, Tallies
from dpa_core.serving.buckets import Assignment
from dpa_core.serving.experiment_settings import BucketSettings, ExperimentSettings


def main(tests: int = 200, users: int = 5000, test_share: float = 0.5) -> None:
    print(f"Significant in {tests:,} simulated A/A tests of {users:,} users, {test_share:.0%} in the test:")
    for name, rate in false_alarms(tests, users, test_share).items():
        print(f"  {name:<22}{rate:6.1%}")


def false_alarms(tests: int, users: int, test_share: float) -> dict[str, float]:
    shares = {"control": 1 - test_share, "test": test_share}
    tallies = Tallies.of(_events(pl.concat(_users(number, users, shares) for number in range(tests))))
    alarms = Counter[str]()
    for number in range(tests):
        own = tallies.where(pl.col("experiment_id") == str(number))
        sizes = known_sizes(own, shares, "given")
        sums = Sums.by(own.days, "bucket")
        lifts = Lifts.of(sums["test"], sums["control"], (sizes.by_group["test"], sizes.by_group["control"]))
        found = {name: lift.significant for name, lift in vars(lifts).items() if isinstance(lift, Lift)}
        found["ctr_chi_squared"] = (lifts.ctr_chi_squared.p_value or 0) < SIGNIFICANCE
        found["split_departs"] = any(flag.kind == "split_departs" for flag in sizes.flags)
        alarms.update({name: int(alarm) for name, alarm in found.items()})
    return {name: count / tests for name, count in alarms.items()}


def _users(seed: int, users: int, shares: Mapping[str, float]) -> pl.DataFrame:
    """A row for each, with their bucket and their totals."""
    random, ids = np.random.default_rng(seed), list(map(str, range(users)))
    buckets = {name: BucketSettings(share=share) for name, share in shares.items()}
    assignment = Assignment(ExperimentSettings(id=str(seed), buckets=buckets))
    requests = (8 * (1 + random.pareto(1.5, users))).astype(np.int64)
    impressions = random.binomial(requests, random.beta(4, 2, users))
    clicks = random.binomial(impressions, random.lognormal(-3, 0.8, users).clip(0, 1))
    return pl.DataFrame(
        {
            "experiment_id": str(seed),
            "bucket": [assignment.of_user(user).name for user in ids],
            "user_id": ids,
            "requests": requests,
            "impressions": impressions,
            "clicks": clicks,
            "spend_micros": clicks * random.lognormal(13, 0.5, users).astype(np.int64),
            "conversions": random.binomial(clicks, random.beta(2, 8, users)),
        }
    )


def _events(users: pl.DataFrame) -> Iterator[pl.DataFrame]:
    unknown = {name: pl.lit(None, pl.String) for name in (*NAMES, "request_id") if name not in users}
    users = users.with_columns(**unknown, _counted_at=pl.lit(0, pl.Int64), _seen_at=pl.lit(0, pl.Int64))
    yield users.drop("impressions", "clicks", "spend_micros", "conversions")
    yield users.drop("requests")


if __name__ == "__main__":
    typer.run(main)
