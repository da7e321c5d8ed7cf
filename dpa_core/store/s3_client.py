"""The connection to S3, from AWS's own variables and chain of credentials, and its failures in our words."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from dpa_core.errors import Unavailable

ATTEMPTS = 4
SILENT_SECONDS = 30
"""For one request. A transfer that is moving may take any time."""

_ONE_REQUEST_BYTES = 5 * 2**20
_IN_FLIGHT_BYTES = 80 * 2**20
_FAILURE = re.compile(r"AWS Error (.+?) during (\w+) operation(?:: curlCode: \d+, ([^;]+))?")
_ACCESS = "Check the AWS credentials, and that they may list, get, put and delete objects there."
_REMEDIES = {
    "NO_SUCH_BUCKET": "Make the bucket, or correct stores.files.",
    "ACCESS_DENIED": _ACCESS,
    "INVALID_ACCESS_KEY_ID": _ACCESS,
    "SIGNATURE_DOES_NOT_MATCH": _ACCESS,
}
_REMEDY = "Check the service, the credentials, AWS_ENDPOINT_URL and AWS_REGION, and try again."


def client(in_parts: bool = False) -> fs.S3FileSystem:
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return _client(os.getpid(), endpoint, region, os.environ.get("AWS_CA_BUNDLE") or None, in_parts)


def upload(local: Path, key: str) -> None:
    """Call it off the main thread, where no signal can cut it short.

    Arrow cannot abandon a stream: closing one stores what it has so far, unless a part has failed. So nothing
    else may fail while it is open. Its `copy_files` is no use, as that hides a failed upload.
    """
    with pa.memory_map(os.fsencode(local)) as source:
        s3 = client(in_parts=source.size() > _ONE_REQUEST_BYTES)
        with s3.open_output_stream(key, compression=None) as stream:
            while block := source.read_buffer(_IN_FLIGHT_BYTES):
                stream.write(block)
                stream.flush()


@cache
def _client(
    _pid: int, endpoint: str | None, region: str | None, certificates: str | None, in_parts: bool
) -> fs.S3FileSystem:
    """A forked child makes its own, and neither uses nor closes its parent's connections."""
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region or ("us-east-1" if endpoint else None),
        tls_ca_file_path=certificates,
        connect_timeout=10,
        request_timeout=SILENT_SECONDS,
        retry_strategy=fs.AwsStandardS3RetryStrategy(ATTEMPTS),
        allow_delayed_open=not in_parts,  # a small file then takes one request, not three
    )


@contextmanager
def reaching(url: str) -> Iterator[None]:
    """A denial is `Unavailable` too, as it says nothing of the file. A server's own words may quote a key."""
    try:
        yield
    except OSError as error:
        if not (failure := _FAILURE.search(str(error))):
            raise
        code, operation, network = failure.groups()
        raise Unavailable(
            f"S3 failed at {url}: {network or code}, during {operation}. {_REMEDIES.get(code, _REMEDY)}"
        ) from None
