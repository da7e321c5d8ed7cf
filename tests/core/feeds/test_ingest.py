import errno
import gzip
import io
import json
import os
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dpa_core.errors import DpaError
from dpa_core.feeds import source
from dpa_core.feeds.cleaning import Reading
from dpa_core.feeds.ingest import FileChangedError, ingest_frame, ingest_path
from dpa_core.feeds.kinds import KINDS
from dpa_core.feeds.mapping import Mapping

T = 1_700_000_000
MICROS = T * 10**6
HEADER = "timestamp,advertiser_id,product_id"


def counts(report):
    return report.accepted, report.duplicates, report.rejected


def rejects(report):
    return [json.loads(line) for line in Path(report.rejects_file).read_text().splitlines()]


def test_stored_form(load, stored):
    load(f"{HEADER},cost,age,gender,dpa_type,size\n{T},a,007,0.29,old,?,Cross Sell, 7.0\n")
    assert stored().drop("_key").to_dicts() == [
        {
            "timestamp": MICROS,
            "_batch": 1,
            "advertiser_id": "a",
            "product_id": "007",
            "cost_micros": 290_000,
            "age": "old",
            "gender": "?",
            "dpa_type": "cross_sell",
            "size": "7",
        }
    ]


def test_columns_named_like_ours_are_kept(load, stored):
    report = load(f"{HEADER},key,_key,_row,cost_micros,clicked,cost\n{T},a,p,k,l,m,n,o,1\n", "clicks")
    names = ["key", "_key_raw", "_row_raw", "cost_micros_raw", "clicked_raw", "cost_micros"]
    assert stored("clicks").select(names).row(0) == ("k", "l", "m", "n", "o", 1_000_000)
    assert "Column _key is kept as _key_raw, as its name is taken." in report.notes


def test_column_names_are_never_taken_for_patterns(load, stored):
    load(f"{HEADER},clicked,*,^t.*$\n{T},a,p,1,x,y\n{T},a,p,1,x,y\nnever,a,p,1,x,y\n")
    assert [(row["*_raw"], row["^t.*$_raw"]) for row in stored("clicks").to_dicts()] == [("x", "y")] * 2


def test_another_kinds_field_is_plain_text(load, stored):
    load(f"{HEADER},value,action\n{T},a,p,high,Hover\n")
    assert stored().select("value", "action").row(0) == ("high", "Hover")


def test_clicked_impression_implies_a_click(load, stored):
    report = load(
        f"{HEADER},event_id,clicked,cost,site\n{T},a,p,i1,TRUE,0.5,s\n{T},a,p,i2,no,1,s\n{T},a,p,i3,,,s\n"
    )
    (click,) = stored("clicks").to_dicts()
    expected = {
        "event_id": "i1",
        "impression_id": "i1",
        "cost_micros": 500_000,
        "site": "s",
        "_implied": True,
    }
    assert click | expected | {"timestamp": MICROS, "_batch": 1} == click
    assert click["_key"] not in stored()["_key"]
    assert counts(report) == (3, 0, 0)


def test_converted_click_implies_a_conversion(load, stored):
    load(
        f"{HEADER},event_id,cost,converted_at,value\n{T},a,p,c1,1,{T + 60},19.99\n{T},a,p,c2,1,,\n", "clicks"
    )
    assert stored("conversions").drop("_key").to_dicts() == [
        {
            "timestamp": MICROS + 60_000_000,
            "_batch": 1,
            "_clicked_at": MICROS,
            "_implied": True,
            "click_id": "c1",
            "advertiser_id": "a",
            "product_id": "p",
            "value_micros": 19_990_000,
        }
    ]


def test_actions_are_normalised(load, stored):
    rows = [f"{T + n},a,p,{action}" for n, action in enumerate(["View", "AddToCart", "ADD-TO-CART", "like"])]
    assert counts(load("\n".join([f"{HEADER},action", *rows]), "pixel")) == (3, 0, 1)
    assert stored("pixel")["action"].to_list() == ["view", "add_to_cart", "add_to_cart"]


def test_click_needs_an_impression_or_a_product(load):
    assert counts(load(f"timestamp,impression_id\n{T},i1\n", "clicks")) == (1, 0, 0)
    report = load(f"{HEADER},impression_id\n{T},,,i2\n{T},a,p,\n{T},a,,\n", "clicks")
    assert [(row["row"], row["column"]) for row in rejects(report)] == [(4, "product_id")]


@pytest.mark.parametrize(
    ("kind", "extra", "bad_row", "column", "reason"),
    [
        ("impressions", "site", f"{T},a,p", None, "fewer cells"),
        ("impressions", "site", f"{T},a,p,x,y", None, "more cells"),
        ("impressions", "site", f"{T},a, ,x", "product_id", "missing"),
        ("impressions", "site", "=1+1,a,p,x", "timestamp", "not a time"),
        ("impressions", "clicked", f"{T},a,p,2", "clicked", "not 0 or 1"),
        ("impressions", "cost", f"{T},a,p,free", "cost", "not an amount"),
        ("impressions", "event_id", f"{T},a,p,1.23457E+18", "event_id", "rounded by a spreadsheet"),
        ("clicks", "converted_at", f"{T},a,p,{T - 1}", "converted_at", "before the click"),
    ],
)
def test_bad_row_is_set_aside_with_its_number(load, kind, extra, bad_row, column, reason):
    report = load(f"A title\n{HEADER},{extra}\n{T},a,p,\n\n,,,\n{bad_row}\n{T},a,q,\n", kind)
    (rejected,) = rejects(report)
    assert counts(report) == (2, 0, 1)
    assert (rejected["row"], rejected["column"]) == (6, column)
    assert reason in rejected["reason"]
    assert bad_row == (",".join(rejected["cells"].values()) if column else rejected["value"])
    assert list(report.reasons.values()) == [1]


def test_row_numbers_hold_across_the_blocks_of_a_large_file(load, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_ROWS", 5_000)
    lines = {row: f"{T},a,{row:0200}" for row in range(2, 25_000)}
    bad = dict.fromkeys(range(7, 25_000, 997), "ragged") | dict.fromkeys(range(8, 25_000, 997), "never,a,p")
    report = load("\n".join([HEADER, *(lines | bad | {25_000: "ragged"}).values()]))
    assert [row["row"] for row in rejects(report)] == [*sorted(bad), 25_000]
    assert report.accepted == len(lines) - len(bad)


def test_bad_json_lines_are_set_aside(load):
    good = json.dumps({"timestamp": T, "advertiser_id": 1, "product_id": 2})
    report = load(f'{good}\n{{"cut\n{good}\n{{}}\n', name="log.jsonl")
    assert [(row["row"], row["column"]) for row in rejects(report)] == [(2, None), (4, "timestamp")]


def test_mostly_bad_file_is_refused_whole(load, workspace):
    with pytest.raises(DpaError, match=r"2 of its 3 rows are bad.*row 3 .*01/02/2024.*\[time\] format"):
        load(f"{HEADER}\n{T},a,p\n01/02/2024,a,p\n03/02/2024,a,p\n")
    assert workspace.events.newest_batch() == 0
    assert not list(workspace.home.rglob("*.parquet"))


def test_file_with_no_row_that_fits_the_header_is_refused(load):
    with pytest.raises(DpaError, match=r"row 2 .*more cells"):
        load(f"{HEADER}\n{T},a,p,\n{T},a,q,\n")


def test_late_row_proves_the_date_order_for_earlier_chunks(load, stored, small_chunks):
    days = ["01/02/2024"] * 9 + ["13/02/2024"]
    load("\n".join([HEADER, *(f"{day},a,p" for day in days)]))
    assert stored()["timestamp"][0] == datetime(2024, 2, 1, tzinfo=UTC).timestamp() * 10**6


def test_json_column_may_first_appear_late(load, stored, small_chunks):
    rows = [{"timestamp": T + n, "advertiser_id": "a", "product_id": "p"} for n in range(5)]
    rows[-1]["bought"] = T + 9
    load("\n".join(map(json.dumps, rows)), "clicks", 'columns.converted_at = "bought"')
    assert stored("conversions")["timestamp"].to_list() == [MICROS + 9_000_000]


def test_typed_time_beyond_the_calendar_is_a_bad_row(workspace):
    times = pl.Series([T * 1000, T * 1000, 2**63 - 1]).cast(pl.Datetime("ms"))
    frame = pl.DataFrame({"timestamp": times, "advertiser_id": 1, "product_id": 2})
    assert counts(ingest_frame(workspace.events, "impressions", frame)) == (2, 0, 1)


def test_parquet_with_an_offset_zone_and_wide_decimals(load, stored):
    time = pa.array([T * 1000], pa.timestamp("ms", "+05:30"))
    cost = pa.array([Decimal("0.29")], pa.decimal256(76, 38))
    table = pa.table({"timestamp": time, "advertiser_id": [1], "product_id": [2], "cost": cost})
    pq.write_table(table, file := io.BytesIO())
    load(file.getvalue())
    assert stored().select("timestamp", "cost_micros").row(0) == (MICROS, 290_000)


def test_empty_input_makes_no_batch(load, workspace):
    assert counts(load(f"{HEADER}\n")) == (0, 0, 0)
    assert counts(ingest_frame(workspace.events, "pixel", pl.DataFrame())) == (0, 0, 0)
    assert workspace.events.newest_batch() == 0


def test_advertiser_fills_blanks_and_never_overwrites(load, stored):
    report = load(f"{HEADER}\n{T},,p\n{T},a,q\n{T},b,r\n", advertiser="a")
    assert counts(report) == (2, 0, 1)
    assert stored()["advertiser_id"].to_list() == ["a", "a"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_file_that_grows_during_the_read_is_not_stored(workspace, write, pack):
    path = write(pack(f"{HEADER}\n{T},a,p\n".encode()))

    def append(stage, _share):
        if stage == "reading":
            path.write_bytes(path.read_bytes() + pack(b"17"))

    with pytest.raises(FileChangedError):
        ingest_path([workspace.events], path, Reading(KINDS["impressions"], Mapping()), append)
    assert workspace.events.newest_batch() == 0


def test_interrupted_ingest_leaves_nothing_and_can_be_repeated(workspace, write, small_chunks):
    path = write(HEADER + f"\n{T},a,p" * 9)
    reading = Reading(KINDS["impressions"], Mapping())

    def interrupt(stage, _share):
        if stage == "storing":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ingest_path([workspace.events], path, reading, interrupt)
    assert not list(workspace.home.rglob("*.parquet"))
    assert ingest_path([workspace.events], path, reading).accepted == 9


@pytest.mark.parametrize(
    ("file", "kind", "mapping", "rows", "implied"),
    [
        (
            "amex_ad_clicks/clicks.csv.gz",
            "impressions",
            'columns = { timestamp = "DateTime", product_id = "product", clicked = "is_click" }',
            60_228,
            ("clicks", 4_075),
        ),
        (
            "talkingdata/train_sample.csv.gz",
            "clicks",
            'columns = { timestamp = "click_time", product_id = "app", converted_at = "attributed_time" }',
            100_000,
            ("conversions", 227),
        ),
    ],
)
def test_real_logs_load_whole(load, stored, shared_data, file, kind, mapping, rows, implied):
    report = load((shared_data / file).read_bytes(), kind, mapping, advertiser="shop")
    assert counts(report) == (rows, 0, 0)
    assert stored(kind)["_key"].n_unique() == rows
    assert len(stored(implied[0])) == implied[1]


def test_scratch_space_may_be_on_another_disk(load, stored, monkeypatch):
    def across_disks(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "rename", across_disks)
    load(f"{HEADER},clicked\n{T},a,p,1\n")
    assert stored()["product_id"].to_list() == stored("clicks")["product_id"].to_list() == ["p"]


@pytest.mark.parametrize("line", ["{}", '{"": 1}'])
def test_json_whose_objects_have_no_columns_is_refused(load, line):
    with pytest.raises(DpaError, match=r"2 of its 2 rows are bad|has no column for"):
        load(f"{line}\n{line}\n", name="log.jsonl")
