import html
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpa_core.catalog.markup import plain_text
from dpa_core.catalog.prices import PriceReader
from tests.shop import Shop


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def table(column, cells):
    return f"id\t{column}\n" + "".join(f"{number}\t{cell}\n" for number, cell in enumerate(cells))


def read_prices(cells, currency=None):
    text = pl.Series(cells, dtype=pl.String)
    return PriceReader(currency, lambda: [text]).read(text, text.clear(len(text)))


@pytest.mark.parametrize(
    ("marked", "text"),
    [
        ("<p>One</p><p>two<br>three</p>", "One two three"),
        ("un<b>believ</b>able", "unbelievable"),
        ('<a href="x?a>b" title=\'c\'>link</a><img src="y" />', "link"),
        ("<style>p {}</style><script>if (a<b) go()</script><!-- note -->Text", "Text"),
        ("&lt;p&gt;Fish &amp;amp; chips&lt;/p&gt; &#233;&#x20AC;", "Fish & chips é€"),
        ("Kids <5 kg, a<b and c>d, size <XL> <3", "Kids <5 kg, a<b and c>d, size <XL> <3"),
        ("R&D, AT&T &unknown; x&copy=1", "R&D, AT&T &unknown; x&copy=1"),
        ("two\r\n\tlines\x1b", "two lines"),
        ("Cafe\u0301", "Café"),
        ("<p>&nbsp;</p>", None),
    ],
)
def test_html_becomes_text_and_plain_text_stays(marked, text):
    assert plain_text(pl.Series([marked, "plain", None])).to_list() == [text, "plain", None]


@given(st.lists(st.text("abé&\"'5", min_size=1), min_size=1))
@settings(max_examples=50)
def test_escaped_paragraphs_come_back_as_their_words(words):
    marked = "".join(f'<p class="x">{html.escape(word)}</p>' for word in words)

    assert plain_text(pl.Series([marked]))[0] == " ".join(words)


@given(st.integers(1, 10**9), st.sampled_from(["{} EUR", "EUR {}", "{}eur", "€{}", "{} €"]), st.booleans())
@settings(max_examples=50)
def test_a_price_reads_the_same_in_any_notation(cents, notation, with_comma):
    amount = f"{Decimal(cents) / 100:,.2f}"
    prices = read_prices([notation.format(amount.translate({44: ".", 46: ","}) if with_comma else amount)])

    assert (prices.values[0], prices.currencies[0]) == (cents * 10_000, "EUR")


@pytest.mark.parametrize(
    ("cells", "currency", "amount"),
    [
        (["1,299 JPY"], None, "1299"),
        (["1.299"], "KWD", "1.299"),
        (["1.299 EUR", "5,50 EUR"], None, "1299"),
        (["$1,299", "$5.50"], "CAD", "1299"),
        (["99 kr"], "SEK", "99"),
        (["1.299 EUR"], None, None),
        (["1,299 USD"], None, None),
        (["$10"], "EUR", None),
        (["-1.00 USD"], None, None),
        (["USD"], None, None),
        (["ask us"], None, None),
        (["10 pcs"], None, None),
        (["5€50"], None, None),
        (["€10 USD"], None, None),
        (["$10.00 CAD"], "EUR", "10"),
        (["CA$10"], "EUR", "10"),
    ],
)
def test_an_unclear_price_is_settled_by_its_currency_or_its_file_or_is_a_fault(cells, currency, amount):
    prices = read_prices(cells, currency)

    is_fault = any(rows[0] for rows in prices.faults.values())
    assert (None if is_fault else Decimal(prices.values[0]) / 10**6) == (amount and Decimal(amount))


@pytest.mark.parametrize(
    ("dates", "start", "end"),
    [
        ("2040-02-24T13:00-0800/2040-02-29T15:30Z", (2040, 2, 24, 21), (2040, 2, 29, 15, 30)),
        ("2040-01-01/9999-12-31", (2039, 12, 31, 23), (9999, 12, 31)),
        ("2040-01-01/2040-01-31", (2039, 12, 31, 23), (2040, 1, 31, 23)),
        ("01/01/2040 / 31/01/2040", (2039, 12, 31, 23), (2040, 1, 31, 23)),
    ],
)
def test_sale_dates_are_in_the_shop_s_zone_and_include_their_last_day(tmp_path, dates, start, end):
    shop = Shop(tmp_path, 'time_zone = "Europe/Paris"')

    shop.load(table("sale_price_effective_date", [dates]))

    expected = [datetime(*moment, tzinfo=UTC).timestamp() * 10**6 for moment in (start, end)]
    assert [shop.column(name)["0"] for name in ("sale_start", "sale_end")] == expected


@pytest.mark.parametrize(
    ("column", "cell", "reason"),
    [
        ("availability", "maybe", "availability is not one of in_stock"),
        ("sale_price_effective_date", "01/02/2040/03/04/2040", "sale_start is ambiguous"),
        ("sale_price_effective_date", "2040-01-01", "sale_dates is not a start and an end"),
        ("sale_price_effective_date", "2040-02-01/2040-01-01", "sale_end is before the sale's start"),
        ("price\tsale_price", "5 EUR\t4 USD", "sale_price is in another currency"),
        ("sale_end", "47863", "sale_end is a spreadsheet's number for a date"),
        ("quantity", "0 pcs", "quantity is not a number"),
        ("status", "on hold", "status is not active, draft or archived"),
        ("language", "English", "language is not an ISO 639 code"),
    ],
)
def test_a_cell_that_cannot_be_read_rejects_its_row(shop, column, cell, reason):
    report = shop.load(table(column, ["\t" * cell.count("\t"), cell]))

    assert list(shop.products()) == ["0"]
    assert [(bad.row, bad.cause.startswith(reason)) for bad in report.examples] == [(3, True)]
    assert Path(report.rejects_file).read_text().count("\n") == 1


def test_a_shared_sign_must_fit_the_row_s_own_currency(shop):
    shop.load(table("price\tcurrency", ["$10\tEUR", "$10\tCAD", "¥1,000\tJPY", "99 kr\tSEK", "5\tpcs"]))

    assert shop.column("currency") == {"1": "CAD", "2": "JPY", "3": "SEK"}
    assert shop.column("price_micros")["2"] == 1000 * 10**6


def test_an_update_in_a_new_currency_keeps_no_price_of_the_old(shop):
    shop.load(table("price\tsale_price", ["100 USD\t80 USD"] * 3))

    shop.load("id,sale_price\n0,70 EUR\n", partial=True)
    shop.load("id,price\n1,90 EUR\n2,90 USD\n", partial=True)

    assert shop.column("price_micros") == {"0": None, "1": 90_000_000, "2": 90_000_000}
    assert shop.column("sale_price_micros") == {"0": 70_000_000, "1": None, "2": 80_000_000}


def test_what_a_spreadsheet_rounded_or_added_up_is_no_id(shop):
    report = shop.load("id,gtin\n1.23457E+18,\n1,8.80609e+12\nTotal,\n")

    assert "rounded by a spreadsheet" in report.examples[0].reason
    assert shop.column("gtin") == {"1": None}


def test_a_quantity_tells_the_stock_in_any_notation_unless_the_availability_does(shop):
    cells = ["\t1,200.00", "\t10+", "\t0,5", "in stock\tlots", "\t0,00", "\t-3", "\t0E+12"]

    shop.load(table("availability\tstock", cells))

    assert list(shop.column("availability").values()) == ["in_stock"] * 4 + ["out_of_stock"] * 3


def test_a_product_is_hidden_if_its_status_or_its_flag_says_so(shop):
    shop.load(table("status\tpublished", ["Inactive\t", "0\tyes", "active\tno", "active\t", "\tyes", "\t"]))

    assert list(shop.column("published").values()) == [False, False, False, True, True, None]


def test_the_first_of_several_images_is_the_main_one(shop):
    first = "https://cdn.example/w_9,h_9/https://a.example/1.jpg"

    shop.load(table("image_link", [first, f"{first},https://a.example/2.jpg", f"{first}|/3.jpg"]))

    assert set(shop.column("image_url").values()) == {first}


def test_only_web_addresses_are_links(shop):
    links = ["javascript:alert(1)", "file:///etc/hosts", "data:,x", "/p/1", "https://", "//cdn.example/a b"]

    shop.load(table("link", links))

    assert list(shop.column("link").values()) == [*[None] * 5, "https://cdn.example/a%20b"]


def test_an_incomplete_product_names_the_settings_that_complete_it(tmp_path):
    feed = "id,title,price\na/b é,Mug,5\n"
    bare = Shop(tmp_path)
    bare.load(feed)
    reason = bare.products()["a/b é"]["unservable"]
    assert all(key in reason for key in ("link_template", "image_template", "currency", "[advertisers.shop]"))

    shop = Shop(
        tmp_path,
        'link_template = "https://s.example/{product_id}"\nimage_template = "https://s.example/i.jpg"\n'
        'currency = "AED"',
    )
    shop.load(feed)

    product = shop.products()["a/b é"]
    assert (product["link"], product["currency"]) == ("https://s.example/a%2Fb%20%C3%A9", "AED")
    assert product["unservable"] is None


def test_only_our_own_table_is_in_the_workspace_s_currency(shop):
    report = shop.load("product_id,price\n1,5\n2,5 GBP\n")

    assert shop.column("currency") == {"1": "USD", "2": "GBP"}
    assert "1 products give no currency, and are taken as USD." in report.notes


def test_a_sale_price_above_the_price_or_of_nothing_is_no_sale(shop):
    shop.load(table("price\tsale_price", ["5\t6", "5\t0.00", "5\t4"]))

    assert shop.column("sale_price_micros") == {"0": None, "1": None, "2": 4_000_000}
