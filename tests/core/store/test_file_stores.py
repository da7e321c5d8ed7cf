"""What a folder and a bucket both promise."""

import io

import polars as pl
import pytest

from dpa_core import clock
from dpa_core.store.files import Rows
from dpa_core.store.opening import open_files
from dpa_core.store.settings import StoreSettings
from tests.servers.stores import put


@pytest.fixture(params=["folder", "s3"])
def connect(request, tmp_path):
    """Each call is another machine's view of one store."""
    place = request.getfixturevalue("s3_url") if request.param == "s3" else str(tmp_path / "mounted")
    settings = StoreSettings(database="postgresql://unused", files=place)
    return lambda home="home": open_files(tmp_path / home, settings)


@pytest.fixture
def files(connect):
    return connect()


def names(files, folder):
    return [file.name for file in files.walk(folder)]


def test_what_one_machine_writes_another_reads_byte_for_byte(connect, tmp_path):
    contents = {"inbox/a/b c+é%20?#*.csv.gz": b"not zipped", "inbox/empty": b"", "inbox/z": bytes(11 * 2**20)}
    for name, content in contents.items():
        put(connect(), name, content)
    other = connect("other")

    assert {file.name: other.read(file.name) for file in other.walk("inbox")} == contents
    assert [other.find(name) for name in contents] == other.walk("inbox")
    assert [file.size for file in other.walk("inbox")] == list(map(len, contents.values()))
    assert abs(other.find("inbox/z").written_at - clock.now()) < clock.HOUR


def test_an_absent_file_is_said_to_be_absent(files):
    put(files, "events/clicks/a", "a")

    assert (files.find("events/b"), files.find("events/clicks"), files.walk("events/click")) == (
        None,
        None,
        [],
    )
    assert files.missing(["events/b", "events/clicks/a", "events/clicks"]) == ["events/b", "events/clicks"]
    assert [files.has_folder(name) for name in ("events", "events/click", None)] == [True, False, False]
    for read in (files.read, lambda name: files.read_rows([Rows(name)], pl.Schema({"a": pl.String}))):
        with pytest.raises(FileNotFoundError, match="events/b"):
            read("events/b")
    files.delete("events/b")
    files.delete_folder("events/click")
    assert names(files, "events") == ["events/clicks/a"]


def test_a_write_that_fails_leaves_no_file_and_a_rewrite_leaves_the_old_one(files):
    put(files, "rejects/old", "old")
    for writing, name in ((files.create, "rejects/new"), (files.rewrite, "rejects/old")):
        with pytest.raises(KeyboardInterrupt), writing(name) as file:
            file.write(b"half")
            raise KeyboardInterrupt
    assert (names(files, "rejects"), files.read("rejects/old")) == (["rejects/old"], b"old")

    with files.rewrite("rejects/old") as file:
        file.write(b"new")
    assert (names(files, "rejects"), files.read("rejects/old")) == (["rejects/old"], b"new")


def test_a_file_that_was_replaced_is_not_moved(files):
    put(files, "inbox/a", "first")
    first = files.find("inbox/a")
    put(files, "inbox/a", "the second")

    assert (files.move(first, "inbox/done/a"), names(files, "inbox")) == (False, ["inbox/a"])
    assert files.move(files.find("inbox/a"), "inbox/done/a")
    assert (names(files, "inbox"), files.read("inbox/done/a")) == (["inbox/done/a"], b"the second")


def test_a_folder_is_borrowed_and_deleted_whole_and_alone(files):
    for name in ("a/model", "a/snapshot/table", "ab/model"):
        put(files, f"checkpoints/{name}", name)

    with files.borrow("checkpoints/a/") as folder:
        assert sorted(path.read_text() for path in folder.rglob("*") if path.is_file()) == [
            "a/model",
            "a/snapshot/table",
        ]
    files.delete_folder("checkpoints/a")
    assert names(files, "checkpoints") == ["checkpoints/ab/model"]


def test_a_rechecked_copy_follows_its_file(connect):
    here, there = connect(), connect("other")
    for content in ("first", "the second"):
        put(there, "descriptions/a", content)
        assert here.cached(["descriptions/a"], recheck=True)[0].read_text() == content


@pytest.mark.parametrize("rows", [10, 100_000])
def test_rows_come_in_the_order_asked_for_with_absent_columns_null(files, rows):
    numbers = pl.select(n=pl.int_range(rows), noise=pl.int_range(rows).hash())
    numbers.write_parquet(content := io.BytesIO(), row_group_size=(group := rows // 5))
    put(files, "events/a", content.getvalue())
    with files.create("events/b") as file:
        pl.DataFrame({"text": ["b"]}).write_parquet(file)

    wanted = [Rows("events/b"), Rows("events/a", group, 2 * group), Rows("events/a", 4 * group, group)]
    read = files.read_rows(wanted, pl.Schema({"n": pl.Int64, "text": pl.String}))

    assert read["n"].to_list() == [None, *range(group, 3 * group), *range(4 * group, rows)]
    assert read["text"].to_list() == ["b", *[None] * 3 * group]
    assert [footer.num_rows for footer in files.footers(["events/a", "events/b"])] == [rows, 1]
