"""Small logs for reports, whose figures can be worked out by hand."""

from itertools import count

import polars as pl

from dpa_core.clock import HOUR
from dpa_core.reporting.tallies import hash_users
from tests.scenario import load

_ids = count()


def people(number):
    """Users who fall in different groups, so that each is a term of its own in a variance."""
    names = pl.Series("name", [f"user-{each}" for each in range(1000)])
    found = pl.DataFrame([names, hash_users(names)[1]]).unique("group", keep="first", maintain_order=True)
    return found["name"].head(number).to_list()


class Log:
    """Impressions with `clicked` and `cost`, conversions with click ids, and requests."""

    def __init__(self):
        self.rows = {"requests": [], "impressions": [], "conversions": []}

    def add(self, shown=0, clicks=0, conversions=0, cost="1", requests=0, at=12 * HOUR, **context):
        """By default each impression is clicked, and each click converts, as far as those numbers go."""
        clicks = max(clicks, conversions)
        for place in range(max(shown, clicks)):
            name = f"ad-{next(_ids)}"
            ad = {"timestamp": at, "event_id": name, "clicked": place < clicks, "cost": cost}
            self.rows["impressions"].append(ad | context)
            if place < conversions:
                self.rows["conversions"].append({"timestamp": at + HOUR, "click_id": name})
        asked = {name: context.get(name) for name in ("user_id", "site", "experiment_id", "bucket")}
        self.rows["requests"] += [{"timestamp": at, **asked}] * requests
        return self

    def load(self, workspace):
        for kind, rows in self.rows.items():
            if rows:
                load(workspace, kind, pl.DataFrame(rows, infer_schema_length=None))
        return workspace


def two_buckets(**context):
    """Five users in each. The test's are all alike, and the control's differ in how much they click.

    control: 100 requests, 50 impressions, 10 clicks at 0.50, 5 conversions
    test:    100 requests, 60 impressions, 15 clicks at 0.40, 10 conversions
    """
    log, users = Log(), people(10)
    for user, clicks in zip(users[:5], (1, 1, 2, 2, 4), strict=True):
        log.add(10, clicks, 1, "0.5", 20, user_id=user, bucket="control", dpa_type="retargeting", **context)
    for user in users[5:]:
        log.add(9, 2, 1, "0.4", 20, user_id=user, bucket="test", dpa_type="retargeting", **context)
        log.add(3, 1, 1, "0.4", user_id=user, bucket="test", dpa_type="trending", **context)
    return log


def experiment(**shares):
    """The settings of the experiment `x`."""
    return '[experiment]\nid = "x"\n' + "".join(
        f"[experiment.buckets.{name}]\nshare = {share}\n" for name, share in shares.items()
    )


def flags(report):
    return {flag.kind for flag in report.flags}
