"""What Compose makes of docker/compose.yaml."""

import json
import re

import pytest

from tests.cluster.compose import DOCKER, copy_docker, make_env, read_compose


@pytest.fixture
def folder(tmp_path):
    copy_docker(tmp_path)
    return tmp_path


@pytest.fixture
def services(folder):
    make_env(folder)
    read = read_compose(folder)
    assert (read.returncode, read.stderr) == (0, "")
    return json.loads(read.stdout)["services"]


def test_no_secret_has_a_default(folder):
    secrets = make_env(folder)
    assert set(secrets) == set(re.findall(r"\$\{(\w+)", (folder / "compose.yaml").read_text()))
    for missing in secrets:
        (folder / ".env").write_text("".join(f"{k}={v}\n" for k, v in secrets.items() if k != missing))
        read = read_compose(folder)
        assert read.returncode and "make_env.py" in read.stderr, missing


def test_secrets_are_private_distinct_and_kept(folder):
    first = make_env(folder)
    assert (folder / ".env").stat().st_mode & 0o777 == 0o600
    assert len(set(first.values())) == len(first)
    assert make_env(folder) == first
    (folder / ".env").write_text("REDIS_PASSWORD=mine")
    second = make_env(folder)
    assert second["REDIS_PASSWORD"] == "mine" and not set(first.values()) & set(second.values())


def test_ports_are_published_on_loopback_alone(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 3


def test_every_server_has_a_health_check_and_no_two_share_a_volume(services):
    assert all("healthcheck" in own for own in services.values() if own.get("restart", "no") != "no")
    volumes = [volume["source"] for own in services.values() for volume in own.get("volumes", ())]
    assert len(volumes) == len(set(volumes))


def test_images_are_pinned_and_ours_does_not_run_as_root(services):
    dockerfile = (DOCKER / "Dockerfile").read_text()
    images = {own["image"] for own in services.values()} - {"dpa:local"}
    for image in (*images, *re.findall("^FROM (.*)", dockerfile, re.M)):
        assert re.search(r":\d+\.\d+", image), image
    assert re.findall("^USER (.*)", dockerfile, re.M) == ["dpa"]
