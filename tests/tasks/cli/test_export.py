import json

import polars as pl
import pytest

from dpa_core.store.compaction import compact
from dpa_core.store.events import Selection
from dpa_core.workspace import Workspace
from dpa_tasks.ingest import ingest_file

LOGS = {
    "impressions": [
        "timestamp,event_id,advertiser_id,product_id,clicked,cost,value,note\n"
        '2024-01-01T10:00:00.000001,007,a,p,1,1.234,text,"two\nlines, ""quoted"""\n'
        "2024-01-01T09:00,,a,NA,0,999999999999.999999,,x|y\n2024-01-01T09:00,,a,NA,0,999999999999.999999,,x|y\n",
        "timestamp,advertiser_id,product_id,user.id\n2024-01-01T09:30,a,é,-5\n",
    ],
    "clicks": ["timestamp,impression_id,converted_at,value\n2024-01-02,007,2024-01-03T00:00:00.5,0.000001\n"],
    "conversions": ["timestamp,click_id,value\n2024-01-04,007,20\n"],
    "pixel": ["timestamp,advertiser_id,product_id,action,cost\n2024-01-04,a,p,AddToCart,free\n"],
}


@pytest.fixture
def loaded(tracked, tmp_path):
    for kind, logs in LOGS.items():
        for number, text in enumerate(logs):
            (path := tmp_path / f"{kind}-{number}.csv").write_text(text, encoding="utf-8")
            assert not ingest_file(tracked, kind, path).rejected
    return tracked


def stored(workspace, kind):
    store, batch = workspace.events, workspace.events.newest_batch()
    events = store.read(kind, sorted(store.columns(kind, batch)), Selection(batch))
    return events.drop("_batch").sort("_key")


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_an_export_loads_as_the_same_events_with_the_same_keys(loaded, dpa, tmp_path, suffix):
    compact(loaded.events)
    copy = Workspace.create(tmp_path / "copy")
    for kind in LOGS:
        path = tmp_path / f"{kind}.{suffix}"
        assert dpa("export", kind, "--output", path).returncode == 0
        ingest_file(copy, kind, path)
    assert [len(stored(copy, kind)) for kind in LOGS] == [4, 2, 2, 1]
    for kind in LOGS:
        assert stored(copy, kind).equals(stored(loaded, kind))


def test_standard_output_is_csv_in_time_order_without_implied_events(loaded, dpa):
    assert dpa("export", "clicks").stdout == (
        "timestamp,impression_id,advertiser_id,product_id,converted_at,value\n"
        "2024-01-02T00:00:00Z,007,,,2024-01-03T00:00:00.500Z,0.000001\n"
    )

    def products(*options):
        return pl.read_csv(dpa("export", "impressions", *options).stdout.encode())["product_id"].to_list()

    assert products() == ["NA", "NA", "é", "p"]
    assert products("--from", "2024-01-01T09:30", "--until", "2024-01-01T11:00:00.000001+01:00") == ["é"]
    assert products("--batch", 1) == ["NA", "NA", "p"]
    assert products("--from", "2025-01-01") == []


def test_formulas_stay_text_in_csv_and_exact_elsewhere(tracked, dpa, tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "timestamp,advertiser_id,product_id,=x\n2024-01-01,-1.5,=1+1,@a\n"
    )
    ingest_file(tracked, "impressions", path)
    assert dpa("export", "impressions").stdout.splitlines() == [
        "timestamp,advertiser_id,product_id,'=x",
        "2024-01-01T00:00:00Z,-1.5,'=1+1,'@a",
    ]
    dpa("export", "impressions", "--output", tmp_path / "a.jsonl")
    assert json.loads((tmp_path / "a.jsonl").read_text())["product_id"] == "=1+1"


def test_mistakes_are_refused_and_write_nothing(loaded, dpa, tmp_path):
    loaded.events.retract(2, "", "")
    for options, code, message in [
        (["--output", tmp_path / "out.xlsx"], 1, ".csv, .jsonl, .parquet"),
        (["--output", tmp_path / "pixel-0.csv" / "out.csv"], 1, "cannot be written"),
        (["--batch", 2], 1, "is retracted"),
        (["--batch", 3], 1, "holds clicks"),
        (["--from", "2024-01-02", "--until", "2024-01-01"], 2, "before"),
    ]:
        result = dpa("export", "impressions", *options)
        assert (result.returncode, result.stdout, message in result.stderr) == (code, "", True)
    assert not list(tmp_path.glob("out*"))


def test_batches_lists_what_was_loaded_and_retracted(loaded, dpa):
    loaded.events.retract(1, "bots\x1b[2J", "ana")
    first, second, *others = json.loads(dpa("batches", "--json").stdout)["batches"]
    assert first | {"loaded_at": None} == {
        "number": 1,
        "kind": "impressions",
        "file": "impressions-0.csv",
        "loaded_at": None,
        "events": 3,
        "first_time": "2024-01-01T09:00:00Z",
        "last_time": "2024-01-01T10:00:00Z",
        "retracted": {"at": first["retracted"]["at"], "by": "ana", "reason": "bots\x1b[2J"},
    }
    assert first["loaded_at"] <= first["retracted"]["at"]
    assert (second["retracted"], [batch["events"] for batch in others]) == (None, [1, 1, 1])
    lines = dpa("batches").stdout.splitlines()
    assert lines[1].endswith(r"by ana: bots\x1b[2J'")
    assert lines[2].split()[:3] == ["2", "impressions", "impressions-1.csv"]
