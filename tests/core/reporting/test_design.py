import pytest
from pytest import approx

from dpa_core.clock import DAY, HOUR
from dpa_core.errors import DpaError
from dpa_core.reporting import build_report
from tests.ad_logs import Log, experiment, flags, two_buckets
from tests.scenario import configure, load


def crowd(workspace, requests, **buckets):
    """Each bucket has so many users, of whom so many see one ad."""
    log = Log()
    for bucket, (users, viewers) in buckets.items():
        for user in range(users):
            log.add(int(user < viewers), requests=requests, user_id=f"{bucket}-{user}", bucket=bucket)
    return log.load(workspace)


def delivery(report):
    return report.experiment.comparisons[0].lifts.delivery


@pytest.mark.parametrize(
    ("names", "control"),
    [
        (("test", "Control", "control_2"), "Control"),
        (("new", "baseline_v3"), "baseline_v3"),
        (("B", "A"), "A"),
        (("treatment", "prod"), "prod"),
        (("red", "blue"), None),
    ],
)
def test_a_control_chosen_by_its_name_is_flagged(workspace, names, control):
    report = build_report(crowd(workspace, 0, **dict.fromkeys(names, (2, 2))))
    assert report.experiment.control == control
    assert len(report.experiment.comparisons) == (len(names) - 1 if control else 0)
    assert ("control_by_name" if control else "no_control") in flags(report)
    assert build_report(workspace, control=names[0]).experiment.control == names[0]


def test_the_split_is_judged_by_users_in_requests_not_by_who_saw_ads(workspace):
    crowd(workspace, 1, control=(300, 100), test=(100, 100))
    planned = build_report(configure(workspace, experiment(control=0.75, test=0.25)))
    assert (flags(planned), planned.experiment.split_p_value) == ({"unequal_shares"}, 1)
    assert (delivery(planned).value, delivery(planned).significant) == (approx(200), True)

    departed = build_report(configure(workspace, experiment(control=0.05, test=0.05)))
    assert flags(departed) == {"split_departs"} and departed.flags[0].warning
    assert "control has 300 and should have 200" in departed.flags[0].text
    assert departed.experiment.split_p_value == approx(1.524e-23, rel=1e-3)  # chi-squared of 100


def test_anonymous_requests_that_all_fall_in_one_bucket_are_flagged(workspace):
    crowd(workspace, 1, control=(20, 20), test=(20, 20))
    Log().add(requests=30, bucket="test").load(workspace)
    for settings in ("", experiment(control=0.5, test=0.5)):
        assert "split_departs" in flags(build_report(configure(workspace, settings)))


def test_unknown_shares_are_measured_on_requests(workspace):
    report = build_report(crowd(workspace, 1, control=(300, 150), test=(100, 100)))
    assert [each.share for each in report.experiment.buckets] == [0.75, 0.25]
    assert (report.experiment.shares_from, delivery(report).value) == ("users in requests", approx(100))
    assert {"shares_measured", "unequal_sizes"} <= flags(report)


def test_with_no_requests_buckets_that_look_equal_are_taken_to_be(workspace):
    report = build_report(crowd(workspace, 0, control=(100, 100), test=(110, 110)))
    assert (report.experiment.shares_from, delivery(report).value) == ("assumed equal", approx(10))
    assert "shares_assumed" in flags(report)


def test_with_no_requests_unequal_buckets_need_their_shares(workspace):
    report = build_report(crowd(workspace, 0, control=(180, 180), test=(22, 22)))
    assert (delivery(report).value, delivery(report).reason) == (None, "the buckets' shares are not known")
    assert {"shares_unknown", "unequal_sizes"} <= flags(report)
    told = build_report(workspace, shares={"control": 0.9, "test": 0.1})
    assert delivery(told).value == approx(10) and {"unequal_shares", "split_unchecked"} <= flags(told)


def test_one_of_several_experiments_is_compared_and_the_others_are_named(workspace):
    log = Log().add(7, at=HOUR).add(7, at=9 * DAY)
    for name, day, shown in (("x", 1, 11), ("y", 5, 12)):
        log.add(10, at=day * DAY, experiment_id=name, bucket="control")
        log.add(shown, at=day * DAY, experiment_id=name, bucket="test")
    latest = build_report(log.load(workspace))
    assert (latest.experiment.id, delivery(latest).value, latest.performance.impressions) == (
        "y",
        approx(20),
        57,
    )
    assert any('"x"' in flag.text for flag in latest.flags if flag.kind == "other_experiments")
    assert delivery(build_report(workspace, experiment="x")).value == approx(10)

    workspace = configure(workspace, experiment(control=0.2, test=0.1))
    assert delivery(build_report(workspace)).value == approx(120)
    assert delivery(build_report(workspace, experiment="y")).value == approx(20)  # not by x's shares


def test_buckets_that_each_have_their_own_experiment_id_are_compared(workspace):
    log = Log().add(10, experiment_id="1", bucket="control").add(12, experiment_id="2", bucket="test")
    report = build_report(log.load(workspace))
    assert delivery(report).value == approx(20) and "experiments_pooled" in flags(report)


def test_users_in_two_buckets_are_flagged(workspace):
    log = Log().add(1, user_id="ann", bucket="control").add(1, user_id="ann", bucket="test")
    assert "users_in_two_buckets" in flags(build_report(log.load(workspace)))


def test_a_bucket_column_of_user_hashes_is_not_compared_unless_asked(workspace):
    crowd(workspace, 0, **{str(number): (1, 1) for number in range(60)})
    assert "too_many_buckets" in flags(build_report(workspace))
    assert delivery(build_report(workspace, control="7", test="8")).value == 0


def test_a_question_that_the_log_cannot_answer_is_refused(workspace):
    with pytest.raises(DpaError, match="No event of this period has a bucket"):
        build_report(workspace, control="control")
    two_buckets(experiment_id="x").load(workspace)
    for question, remedy in (
        ({"control": "base"}, 'has "control", "test"'),
        ({"experiment": "y"}, 'They have "x"'),
        ({"shares": {"test": 0.1}}, "for each of"),
        ({"control": "test", "test": "test"}, "both"),
    ):
        with pytest.raises(DpaError, match=remedy):
            build_report(workspace, **question)


def test_kinds_of_event_that_never_name_the_experiment_belong_to_the_only_one(workspace):
    for bucket in ("control", "test"):
        Log().add(clicks=10, experiment_id="x", bucket=bucket).add(
            requests=20, at=20 * HOUR, bucket=bucket
        ).load(workspace)
        load(workspace, "conversions", timestamp=[DAY] * 10, bucket=[bucket] * 10)
    report = build_report(workspace)
    assert (report.experiment.id, report.happiness.trending) == ("x", 1)
    assert [each.performance.requests for each in report.experiment.buckets] == [20, 20]


@pytest.mark.parametrize("experiment_id", ["x", None])
def test_settings_that_name_none_of_the_logs_buckets_are_set_aside_with_a_warning(workspace, experiment_id):
    log = Log().add(10, experiment_id=experiment_id, bucket="Control")
    log.add(12, experiment_id=experiment_id, bucket="Test").load(workspace)
    report = build_report(configure(workspace, experiment(control=0.5, test=0.5)))
    assert (report.experiment.control, delivery(report).value) == ("Control", approx(20))
    assert any(flag.kind == "settings_unused" and flag.warning for flag in report.flags)


def test_later_requests_with_no_id_do_not_displace_the_latest_experiment(workspace):
    log = Log()
    for bucket in ("control", "test"):
        log.add(1, at=0, experiment_id="x", bucket=bucket).add(1, at=DAY, experiment_id="y", bucket=bucket)
        log.add(requests=1, at=DAY + HOUR, bucket=bucket)
    assert build_report(log.load(workspace)).experiment.id == "y"
