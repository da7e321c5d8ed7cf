import csv
import json
from html.parser import HTMLParser
from io import StringIO

import pytest

from dpa_core import clock
from dpa_core.clock import DAY
from dpa_core.reporting import build_report
from dpa_core.reporting.archive import Archive
from dpa_tasks.maintenance import maintain
from dpa_tasks.registry.tracking import Tracking
from dpa_tasks.reports.publishing import keep, publish_daily, report_files
from dpa_tasks.reports.run_log import log_report
from dpa_tasks.reports.site import answer
from dpa_tasks.reports.wording import headlines
from tests.ad_logs import Log, two_buckets
from tests.scenario import T0, configure

MARKUP, MATHS, FORMULA = "<img src=x onerror=alert(1)>", r"$\nope{$ 店", "=1+1"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append((self.lasttag, data.strip()))


def rows(text):
    return list(csv.DictReader(StringIO(text)))


def runs(workspace):
    tracking = Tracking.connect(workspace)
    return tracking.client.search_runs([tracking.experiment("reports")], run_view_type=3)


def test_the_command_prints_json_writes_its_files_and_logs_one_run(dpa, tracked, tmp_path):
    two_buckets().load(tracked)
    result = dpa("report", "--json", "--output", tmp_path / "out")
    printed = json.loads(result.stdout)
    assert (result.returncode, next(iter(printed))) == (0, "happiness")
    assert printed["happiness"] == {"conversion": None, "trending": None}
    assert printed == json.loads((tmp_path / "out/report.json").read_text())
    (lifts,) = rows((tmp_path / "out/lifts.csv").read_text())
    assert (lifts["test"], float(lifts["lift_delivery"]), float(lifts["lift_cpa"])) == ("test", 20, -40)
    control, _ = rows((tmp_path / "out/buckets.csv").read_text())
    assert [float(control[name]) for name in ("spend", "cpc", "revenue_per_request")] == [5, 0.5, 0.05]

    assert "test against control: delivery up 20.0%, no clear change in spend or CPA." in dpa("report").stdout
    (run,) = runs(tracked)
    assert (run.info.status, run.data.metrics["test/delivery_lift"]) == ("FINISHED", pytest.approx(20))
    logged = {each.path for each in Tracking.connect(tracked).client.list_artifacts(run.info.run_id)}
    assert logged == {path.name for path in (tmp_path / "out").iterdir()}


def test_wrong_usage_and_refusals_have_their_exit_codes(dpa):
    assert dpa("report", "--from", "2026-01-02", "--until", "2026-01-01").returncode == 2
    assert [dpa("report", "--share", text).returncode for text in ("test", "test=50", "=1", "a=nan")] == [
        2
    ] * 4
    assert dpa("report", "--control", "a").returncode == 1


def test_names_stay_text_in_the_page_its_plots_and_the_csv(workspace):
    log = Log()
    for name in (MARKUP, MATHS, FORMULA):
        for bucket in ("control", MARKUP):
            names = dict.fromkeys(("advertiser_id", "site", "user_id"), name)
            log.add(
                20, 10, 10, requests=1, bucket=bucket, experiment_id=MARKUP, dpa_type="retargeting", **names
            )
            log.add(1, bucket=bucket, experiment_id=MARKUP, dpa_type=name, **names)
    files = report_files(build_report(log.load(workspace)))
    page = Page(files["report.html"])
    assert "svg" in page.tags and not page.tags & {"img", "script", "link", "iframe"}
    assert all(link.startswith("#") for link in page.links)
    for name in (MARKUP, MATHS, FORMULA):
        assert {("td", name), ("text", name)} <= set(page.texts)
    cells = {
        cell for name in files if name.endswith(".csv") for row in rows(files[name]) for cell in row.values()
    }
    assert {f"'{FORMULA}", MARKUP, MATHS} <= cells and FORMULA not in cells


def test_the_page_says_why_a_figure_is_undefined(workspace):
    empty = report_files(build_report(workspace))
    assert "nothing to report yet" in empty["report.html"]
    assert empty["sites.csv"].startswith("site,requests,impressions,")
    log = Log().add(5, bucket="control").add(5, 1, cost=None, bucket="test")
    page = report_files(build_report(log.load(workspace)))["report.html"]
    for reason in ("no click has a cost", "no requests are logged", "no ad has the dpa_type conversion"):
        assert reason in page
    assert "(if equal in size)" in page


def test_daily_reports_follow_the_data_in_any_order_and_then_expire(tracked, monkeypatch):
    workspace = configure(tracked, "[reports]\ndays = 2")
    assert publish_daily(workspace, T0)[0].days == ()
    Log().add(1, at=0).add(2, at=DAY).add(4, at=2 * DAY).load(workspace)
    shown = [publish_daily(workspace, T0 + day * DAY)[0].performance.impressions for day in (400, 2, 3)]
    assert shown == [6, 3, 6]
    titles = ["2026-01-06 to 2026-01-07", "2026-01-05 to 2026-01-06", "No events"]
    assert [each.title for each in Archive(workspace).list()] == titles and len(runs(workspace)) == 3

    assert maintain(workspace).reports == 0
    later = clock.now() + 15 * DAY
    monkeypatch.setattr(clock, "now", lambda: later)
    assert maintain(workspace).reports == 2
    (kept,), (run,) = Archive(workspace).list(), runs(workspace)
    assert (kept.title, kept.mlflow_run) == (titles[0], run.info.run_id)
    assert len(list((workspace.home / "reports").iterdir())) == len(kept.files)
    assert [each.name for each in (workspace.home / "mlartifacts/dpa-reports").iterdir()] == [kept.mlflow_run]


def test_the_site_serves_stored_reports(workspace, monkeypatch):
    monkeypatch.setenv("DPA_HOME", str(workspace.home))
    assert b"No report yet" in answer("")[0]
    report = build_report(Log().add(1, bucket="a", experiment_id=MARKUP).load(workspace))
    key = keep(workspace, report, {"report.html": "<p>stored</p>", "days.csv": "date\n"}).key

    index = Page(answer("")[0].decode())
    assert "img" not in index.tags and f"reports/{key}/days.csv" in index.links
    assert answer(f"reports/{key}/report.html") == (b"<p>stored</p>", 200, "text/html")
    assert answer("health")[0].count(b"no champion") == 5
    for path in (f"reports/{key}/dpa.toml", "reports/0/days.csv", f"reports/{key}/../days.csv", "other"):
        assert answer(path)[1] == 404


def test_one_click_against_none_is_not_headlined_as_a_fall(workspace):
    report = build_report(Log().add(1, 1, bucket="control").add(1, bucket="test").load(workspace))
    (headline,) = headlines(report)
    assert "spend at zero" in headline and "down" not in headline


def test_a_report_whose_files_are_gone_is_not_found_until_it_is_made_again(workspace, monkeypatch):
    monkeypatch.setenv("DPA_HOME", str(workspace.home))
    report = build_report(workspace)
    filed = keep(workspace, report, {"days.csv": "date\n"})
    workspace.files.delete(filed.name_of("days.csv"))
    assert answer(f"reports/{filed.key}/days.csv")[1] == 404
    keep(workspace, report, {"days.csv": "date\n"})
    assert answer(f"reports/{filed.key}/days.csv")[0] == b"date\n"


def test_buckets_whose_names_mlflow_refuses_keep_their_own_metrics(tracked):
    log = Log().add(10, bucket="control").add(11, bucket="../b<").add(12, bucket="../b>")
    report = build_report(log.load(tracked))
    log_report(tracked, report, keep(tracked, report, {"days.csv": "date\n"}).key)
    (run,) = runs(tracked)
    lifts = [value for name, value in run.data.metrics.items() if name.endswith("/delivery_lift")]
    assert sorted(lifts) == pytest.approx([10, 20])
