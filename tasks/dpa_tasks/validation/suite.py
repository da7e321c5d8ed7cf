"""One suite over a table with a row for each window or catalog: its counts beside their limits."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from dpa_core.chain.checks import Limit
from dpa_tasks.validation import gx

_Pair = tuple[str, str]

# This one sets its own level, and would announce a temporary folder at every validation.
logging.getLogger("great_expectations.data_context.types.base").setLevel(logging.WARNING)


@dataclass(frozen=True)
class Findings:
    faults: list[tuple[str, ...]]
    """For each row, in order."""
    result: gx.ExpectationSuiteValidationResult


def run_suite(subject: str, rows: Sequence[Sequence[Limit]]) -> Findings:
    limits = [{_greater_and_lesser(limit): limit for limit in row} for row in rows]
    pairs = list(dict.fromkeys(pair for row in limits for pair in row))
    table = pd.DataFrame([_row(row) for row in rows])
    expectations = [
        # A limit is missing where the baseline is too thin to set one.
        gx.ExpectColumnPairValuesAToBeGreaterThanB(
            column_A=greater, column_B=lesser, or_equal=True, ignore_row_if="either_value_is_missing"
        )
        for greater, lesser in pairs
    ]
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = gx.ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("ledger").add_dataframe_asset(subject)
    batch = asset.add_batch_definition_whole_dataframe("checks").get_batch({"dataframe": table})
    result = batch.validate(gx.ExpectationSuite(f"dpa-{subject}", expectations), result_format="COMPLETE")

    faults: list[tuple[str, ...]] = [()] * len(rows)
    for outcome in result.results:
        assert outcome.expectation_config is not None
        if not outcome.success and "unexpected_index_list" not in outcome.result:
            raise RuntimeError(f"An expectation could not be evaluated: {outcome.exception_info}")
        pair = outcome.expectation_config.kwargs["column_A"], outcome.expectation_config.kwargs["column_B"]
        for row in outcome.result.get("unexpected_index_list", []):
            faults[row] += (limits[row][pair].fault,)
    return Findings(faults, result)


def _bound_column(limit: Limit) -> str:
    return f"{'fewest' if limit.side == 'min' else 'most'} {limit.measure} allowed"


def _greater_and_lesser(limit: Limit) -> _Pair:
    return (
        (limit.measure, _bound_column(limit))
        if limit.side == "min"
        else (_bound_column(limit), limit.measure)
    )


def _row(limits: Sequence[Limit]) -> dict[str, int]:
    return {limit.measure: limit.observed for limit in limits} | {
        _bound_column(limit): limit.bound for limit in limits
    }
