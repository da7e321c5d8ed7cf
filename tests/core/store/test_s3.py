"""What a bucket needs beyond a folder: outages, refusals, pages, forks and copies."""

import io
import multiprocessing
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from dpa_core import clock
from dpa_core.errors import Unavailable
from dpa_core.retention.checkpoints import drop_checkpoints
from dpa_core.store import file_cache, s3_client
from dpa_core.store.files import Rows
from dpa_core.store.remote_parquet import read_parts
from dpa_core.store.s3_files import S3Files
from dpa_core.store.sweeping import remove_unlisted
from tests.merchant import answer
from tests.servers.s3 import ACCESS_KEY, READER_KEY, SECRET_KEY
from tests.servers.stores import put, stored


@pytest.fixture
def files(s3_url, tmp_path):
    return S3Files(s3_url, tmp_path / "cache")


def failures(files):
    """Of everything that could take a failure for an absent file."""
    calls = [
        lambda: files.read("events/a"),
        lambda: files.find("events/a"),
        lambda: files.walk("events"),
        lambda: files.missing(["events/a"]),
        lambda: files.cached(["events/a"]),
        lambda: files.footers(["events/a"]),
        lambda: files.read_rows([Rows("events/a")], pl.Schema({"a": pl.String})),
    ]
    messages = []
    for call in calls:
        with pytest.raises(Unavailable) as failure:
            call()
        messages.append(str(failure.value))
    return messages


def test_an_absent_bucket_is_not_an_absent_file(s3_url, tmp_path):
    assert all("Make the bucket" in each for each in failures(S3Files("s3://absent/dpa", tmp_path)))


@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_a_wrong_key_is_named_as_the_fault_and_never_shown(files, monkeypatch, variable):
    monkeypatch.setenv(variable, "wrong-key-33d1")
    for message in failures(files):
        assert files.locate("events") in message and "Check the AWS credentials" in message
        assert not any(key in message for key in ("wrong-key", ACCESS_KEY, SECRET_KEY))


def test_a_write_or_a_deletion_that_is_denied_changes_nothing(files, monkeypatch):
    put(files, "checkpoints/a/model", "a")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", READER_KEY)
    for change in (
        lambda: put(files, "checkpoints/a/model", "b"),
        lambda: files.delete("checkpoints/a/model"),
        lambda: files.delete_folder("checkpoints/a"),
    ):
        with pytest.raises(Unavailable):
            change()
    assert files.read("checkpoints/a/model") == b"a"


@pytest.mark.parametrize("silent", [False, True])
def test_a_server_that_is_down_or_silent_is_unavailable(files, monkeypatch, silent):
    monkeypatch.setattr(s3_client, "ATTEMPTS", 1)
    monkeypatch.setattr(s3_client, "SILENT_SECONDS", 1)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{server.getsockname()[1]}")
        if silent:
            server.listen()
        else:
            assert all("connect" in message for message in failures(files))
        with pytest.raises(Unavailable, match="AWS_ENDPOINT_URL"):
            put(files, "events/a", "a")


@pytest.mark.parametrize("refused", ["uploads", "partNumber=2"])
def test_an_upload_that_fails_part_way_is_never_completed(files, monkeypatch, refused):
    asked = []

    class Failing(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_PUT(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            asked.append(self.path.partition("?")[2].partition("&")[0])
            body = b"<Result><UploadId>1</UploadId></Result>"
            answer(body, 403 if asked[-1] == refused else 200, ETag="1")(self)

        do_POST = do_PUT

    with ThreadingHTTPServer(("127.0.0.1", 0), Failing) as server, ThreadPoolExecutor(1) as pool:
        pool.submit(server.serve_forever, 0.01)
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{server.server_port}")
        try:
            with pytest.raises(Unavailable):
                put(files, "events/a", bytes(25 * 2**20))
        finally:
            server.shutdown()
    assert refused in asked and not {"", "uploadId=1"} & set(asked)


def test_a_listing_goes_past_its_first_page(files, s3_server):
    names, client = [f"events/{number:04}" for number in range(1001)], s3_server.client()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: client.open_output_stream(files.locate(name)[5:]).close(), names))
    assert [file.name for file in files.walk("events")] == names


def test_a_forked_child_and_its_parent_both_go_on(files):
    put(files, "events/parent", "parent")
    child = multiprocessing.get_context("fork").Process(
        target=lambda: put(files, "events/child", files.read("events/parent"))
    )
    child.start()
    child.join(120)
    child.kill()
    assert (child.exitcode, files.read("events/child")) == (0, b"parent")


def test_only_the_wanted_columns_of_the_wanted_row_groups_are_fetched(tmp_path):
    noise = np.random.default_rng(0).integers(0, 2**63, (10, 100_000))
    pl.DataFrame(noise.T).write_parquet(path := tmp_path / "a", row_group_size=10_000)
    fetched = []

    class Counted(io.FileIO):
        def read(self, size):
            fetched.append(size)
            return super().read(size)

    with pa.PythonFile(Counted(path), "r") as source:
        table = read_parts(source, [Rows("a", 20_000, 10_000)], pa.schema({"column_3": pa.int64()}))

    assert np.array_equal(table["column_3"], noise[3, 20_000:30_000])
    assert len(fetched) == 2 and sum(fetched) < path.stat().st_size / 40


def test_a_copy_is_fetched_once_and_goes_when_it_has_long_been_unused(files, s3_server):
    for name in "abc":
        put(files, f"catalogs/{name}", name)
    unused, used = files.cached(["catalogs/a", "catalogs/b"])
    for path in (unused, used):
        os.utime(path, (path.stat().st_mtime - file_cache.UNUSED_SECONDS - 60,) * 2)
    s3_server.client().delete_file(files.locate("catalogs/b")[5:])

    assert [path.read_text() for path in files.cached(["catalogs/b", "catalogs/c"])] == ["b", "c"]
    assert not unused.exists()


@pytest.mark.parametrize(
    ("lock", "name", "tidy"),
    [
        ("events", "events/clicks/2026-01-05/a.parquet", lambda own: remove_unlisted(own.events)),
        ("train-click", "checkpoints/click/a/model.npz", lambda own: drop_checkpoints(own, "click")),
    ],
    ids=["events", "checkpoints"],
)
def test_a_holder_that_has_lost_its_lock_deletes_nothing(
    shared_workspace, postgres_server, postgres_url, monkeypatch, lock, name, tidy
):
    later = clock.now() + clock.DAY
    monkeypatch.setattr(clock, "now", lambda: later)
    with shared_workspace.database.lock(lock):
        postgres_server.disconnect(postgres_url)
        put(shared_workspace.files, name, "the next holder's, not yet listed")
        with pytest.raises(Unavailable, match="lost the lock"):
            tidy(shared_workspace)
    assert stored(shared_workspace, name.split("/")[0]) == [name]
