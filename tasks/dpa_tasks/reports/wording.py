"""A report in words: its title, its verdict, and how figures are written."""

from collections import defaultdict
from collections.abc import Iterator
from math import floor, log10

from dpa_core.reporting.experiment import Comparison, Experiment
from dpa_core.reporting.figures import Figure, Lift
from dpa_core.reporting.report import Report
from dpa_core.reporting.sizes import ASSUMED

TYPE_NAMES = {
    "retargeting": "Retargeting",
    "cross_sell": "Cross-Sell",
    "out_of_stock": "Out-of-Stock",
    "search": "Search",
    "location": "Location",
    "conversion": "Conversion-Prospecting",
    "trending": "Trending-Prospecting",
}


def title(report: Report) -> str:
    if not report.days:
        bounds = [f"{word} {time}" for word, time in (("from", report.start), ("until", report.end)) if time]
        return " ".join(["No events", *bounds]).replace("T00:00:00Z", "")
    first, last = report.days[0].day.date, report.days[-1].day.date
    return first if first == last else f"{first} to {last}"


def summary(report: Report) -> list[str]:
    """The top of the page, as lines of text."""
    flags = (f"{'Warning' if flag.warning else 'Note'}: {flag.text}" for flag in report.flags)
    return [title(report), *headlines(report), *remarks(report), *flags]


def headlines(report: Report) -> list[str]:
    """One for each comparison or, with none, one for all the traffic."""
    if not report.days:
        return ["There is nothing to report yet."]
    if report.experiment and report.experiment.comparisons:
        return [_headline(each, report.experiment) for each in report.experiment.comparisons]
    whole = report.performance
    outcome = f"{whole.clicks:,} clicks and {whole.conversions:,} conversions"
    spend = f", for a spend of {money(whole.spend_micros)} {report.currency}" if whole.spend_micros else ""
    if not whole.impressions:
        return [f"There were {outcome}{spend}. No impressions are logged."]
    return [f"{whole.impressions:,} impressions brought {outcome}{spend}."]


def remarks(report: Report) -> Iterator[str]:
    """What follows the headlines."""
    if not report.days:
        return
    trending = report.trending_happiness
    pair = f", by {trending.measured}'s CPA against {trending.reference}'s,"
    yield f"Conversion happiness {_happiness(report.conversion_happiness.share)}."
    yield f"Trending happiness{pair if trending.advertisers else ''} {_happiness(trending.share)}."
    if judged := {each.advertiser_id for each in report.targets if each.cpa_over_target is not None}:
        over = {each.advertiser_id for each in report.targets if each.clearly_over}
        yield f"Advertisers clearly over their target CPA: {len(over):,} of {len(judged):,}."
    if arriving := next((each.day for each in report.days if each.day.conversions_arriving), None):
        are = "may be" if arriving.conversions_arrived is None else "are"
        yield f"Conversions {are} still arriving for clicks since {arriving.date}, so CPAs may yet fall."


def type_name(dpa_type: str | None) -> str:
    return TYPE_NAMES.get(dpa_type, dpa_type) if dpa_type else "(no type)"


def money(micros: float) -> str:
    """With two decimals, or three significant digits if that is more."""
    amount = micros / 1_000_000
    return f"{amount:,.{max(2, 2 - floor(log10(amount))) if amount else 2}f}"


def percent(share: float, decimals: int = 0) -> str:
    """Only all is 100%, and only none is 0%."""
    text = f"{share:.{decimals}%}"
    step = 10.0**-decimals
    if 0 < share < 1 and float(text[:-1]) in (0, 100):
        return f"<{step:.{decimals}f}%" if share < 0.5 else f">{100 - step:.{decimals}f}%"
    return text


def signed(lift: float) -> str:
    return f"{lift:+z,.1f}%".replace("-", "−")


def p_value(chance: float) -> str:
    return "<0.001" if chance < 0.001 else f"{chance:.3f}"


def _headline(comparison: Comparison, experiment: Experiment) -> str:
    """What changed comes first, and figures with the same outcome share a clause."""
    lifts = {
        "delivery": comparison.lifts.delivery,
        "spend": comparison.lifts.spend,
        "CPA": comparison.lifts.cpa,
    }
    outcomes = defaultdict[str, list[str]](list)
    for name in sorted(lifts, key=lambda name: not lifts[name].significant):
        outcomes[_outcome(lifts[name])].append(name)
    clauses = [
        outcome.format(_listing(names, "and" if outcome[0] == "{" else "or"))
        for outcome, names in outcomes.items()
    ]
    condition = " (if equal in size)" if experiment.shares_from == ASSUMED else ""
    return f"{comparison.test} against {comparison.control}{condition}: {', '.join(clauses)}."


def _outcome(lift: Lift) -> str:
    if lift.value is None:
        return "{} cannot be compared"
    if lift.value == -100:  # a fact, which no test stands behind
        return "{} at zero"
    if lift.significant:
        return f"{{}} {'up' if lift.value > 0 else 'down'} {abs(lift.value):,.1f}%"
    return "too little data on {}" if lift.p_value is None else "no clear change in {}"


def _listing(names: list[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _happiness(share: Figure) -> str:
    if share.value is None:
        return f"is undefined: {share.reason}"
    if share.low is None or share.high is None:
        return f"is {percent(share.value)} of spend, with {share.reason}"
    return f"is {percent(share.value)} of spend (95% interval {percent(share.low)} to {percent(share.high)})"
