import csv
import io
import json

import pytest

FEED = (
    "id,title,link,image_link,price,availability,sale_price,sale_price_effective_date,additional_image_link\n"
    "1,Mug,https://s.example/1,https://s.example/1.jpg,5.25 EUR,in stock,4,2040-01-01/2040-01-31,"
    '"https://s.example/2.jpg,https://s.example/3.jpg"\n'
    "2,Cup,https://s.example/2,https://s.example/2.jpg,1.234 KWD,out of stock,,,\n"
    "3,Jug,,https://s.example/3.jpg,7 EUR,in stock,,,\n"
)


@pytest.fixture
def ingest(dpa, tmp_path):
    def run(text, *options, kind="catalog"):
        (tmp_path / "feed.csv").write_text(text)
        return dpa("ingest", kind, tmp_path / "feed.csv", "--advertiser", "shop", *options)

    return run


def test_a_load_reports_its_counts_and_why_products_cannot_be_served(dpa, ingest):
    loaded = json.loads(ingest(FEED + "4,Pot,,,free,,,,\n", "--json").stdout)

    assert [loaded[name] for name in ("accepted", "duplicates", "rejected", "added", "servable")] == [
        3,
        0,
        1,
        3,
        1,
    ]
    shown = dpa("catalog", "show", "shop").stdout
    assert all(part in shown for part in ("1 of 3 products", "is out of stock", "set shop_url"))
    assert json.loads(dpa("catalog", "show", "shop", "1", "--json").stdout)["products"][0]["price"] == "5.25"
    assert dpa("catalog", "export", "shop", "--unservable").stdout.splitlines()[1].startswith("shop,3,")


def test_a_shrunken_feed_is_refused_confirmed_and_undone(dpa, ingest):
    ingest(FEED)
    shrunken = "".join(FEED.splitlines(keepends=True)[:2])

    refused = ingest(shrunken)
    assert (refused.returncode, "--confirm" in refused.stderr) == (1, True)
    assert "Removed: " in ingest(shrunken, "--dry-run").stdout
    assert ingest(shrunken, "--confirm").returncode == 0
    assert dpa("catalog", "undo", "shop").returncode == 0

    history = json.loads(dpa("catalog", "history", "shop", "--json").stdout)["history"]
    assert [(each["rows"], each["undone_by"]) for each in history] == [(3, None), (1, 3), (3, None)]
    assert dpa("catalog", "list").stdout.splitlines()[1].split()[:3] == ["3", "catalog", "shop"]


def test_an_export_loads_back_unchanged(dpa, ingest):
    ingest(FEED)
    ingest("id,store_code\n1,paris\n", kind="locations")

    assert "nothing changes" in ingest(dpa("catalog", "export", "shop").stdout).stdout
    locations = dpa("catalog", "export", "shop", "--locations").stdout
    assert "nothing changes" in ingest(locations, kind="locations").stdout


def test_a_feed_s_text_runs_in_neither_a_spreadsheet_nor_the_terminal(dpa, ingest):
    feed = "id,title\n\x1b[2J,=1+1\n"

    assert "\x1b" not in ingest(feed, "--dry-run").stdout
    ingest(feed)
    assert next(csv.DictReader(io.StringIO(dpa("catalog", "export", "shop").stdout)))["title"] == "'=1+1"


def test_two_full_feeds_in_one_command_do_not_replace_each_other(dpa, tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(f"id,title\n{name},Mug\n")
    both = ("ingest", "catalog", tmp_path / "a", tmp_path / "b", "--advertiser", "shop")

    assert "--partial" in dpa(*both).stderr
    assert "2 in all" in dpa(*both, "--partial").stdout


def test_campaigns_load_and_undo(dpa, tmp_path):
    (tmp_path / "campaigns.toml").write_text('[advertisers.shop]\nname = "Shop"\n')

    assert (
        json.loads(dpa("ingest", "campaigns", tmp_path / "campaigns.toml", "--json").stdout)["accepted"] == 1
    )
    assert "is gone" in dpa("catalog", "undo", "shop", "--kind", "campaigns").stdout
    assert "no campaigns update to undo" in dpa("catalog", "undo", "shop", "--kind", "campaigns").stderr


def test_options_of_another_kind_are_wrong_usage(ingest):
    assert ingest("", "--partial", kind="clicks").returncode == 2
    assert ingest("", kind="campaigns").returncode == 2


def test_a_pixel_that_misses_the_catalog_is_pointed_out(ingest):
    ingest(FEED)
    pixel = "timestamp,product_id,action\n2026-01-01T00:00Z,{},view\n"

    assert "dpa match" not in ingest(pixel.format("1"), kind="pixel").stderr
    assert "Only 50.0% of shop's" in ingest(pixel.format("gla_2"), kind="pixel").stderr
