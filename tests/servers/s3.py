"""One S3 server, SeaweedFS, for each test process, and a new prefix for each test."""

import json
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import pytest
from pyarrow import fs

from tests.servers.programs import free_port, listens, program, running

BUCKET, ACCESS_KEY, SECRET_KEY = "dpa", "s3-access-key-7d2e", "s3-secret-key-91ab"
READER_KEY = "s3-reader-key-40c6"
"""Has the same secret, and may only read and list."""


@dataclass(frozen=True)
class S3Server:
    port: int

    @property
    def environment(self):
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def new_prefix(self):
        return f"s3://{BUCKET}/{uuid4().hex}"

    def client(self):
        """Another program's view of the bucket."""
        return fs.S3FileSystem(
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            region="us-east-1",
            endpoint_override=self.environment["AWS_ENDPOINT_URL"],
            allow_bucket_creation=True,
            allow_delayed_open=True,
            request_timeout=30,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
        )

    def upload(self, url, content):
        with self.client().open_output_stream(url.removeprefix("s3://"), compression=None) as file:
            file.write(content)


@contextmanager
def running_s3():
    weed, server = program("weed"), S3Server(free_port())

    def ready():
        if not listens(server.port):
            return False
        try:
            server.client().create_dir(BUCKET)
            server.upload(f"s3://{BUCKET}/ready", b"ready")
        except OSError:
            return False
        return True

    with TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        folder = Path(scratch)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        (folder / "keys.json").write_text(json.dumps({"identities": _identities()}))
        ports = {"s3.port": server.port, "s3.port.iceberg": 0, "s3.port.grpc": free_port()}
        ports |= {f"{part}.port{kind}": free_port() for part in _PARTS for kind in ("", ".grpc")}
        command = [weed, "server", *_OPTIONS, *(f"-{name}={port}" for name, port in ports.items())]
        options = {"cwd": folder, "env": {"HOME": scratch, **_ONE_VOLUME}, "stdin": subprocess.DEVNULL}
        with running(command, folder / "log", ready, **options) as process:
            yield server
            process.kill()  # or it waits for its clients
        for port in ports.values():  # it puts these where it likes
            for socket in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                socket.unlink()


_ONE_VOLUME = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
"""Not seven. Even so, SeaweedFS 4.18 holds up its second write until it is 15 seconds old."""
_PARTS = ("master", "volume", "filer")
_OPTIONS = (
    *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-dir=.", "-master.telemetry=false", "-master.peers=none"),
    *("-master.volumeSizeLimitMB=1024", "-volume.max=100", "-volume.minFreeSpace=0"),
    *("-filer", "-filer.localSocket=filer.sock", "-s3", "-s3.localSocket=s3.sock", "-s3.config=keys.json"),
)


def _identities():
    rights = {ACCESS_KEY: ["Admin", "Read", "Write", "List"], READER_KEY: ["Read", "List"]}
    return [
        {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET_KEY}], "actions": actions}
        for key, actions in rights.items()
    ]


@pytest.fixture(scope="session")
def s3_server():
    with running_s3() as server:
        yield server


@pytest.fixture
def s3_url(s3_server, monkeypatch):
    """With the server's address and keys in the environment."""
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return s3_server.new_prefix()
