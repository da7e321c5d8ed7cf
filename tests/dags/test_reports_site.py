"""The web app in Airflow's API server, with its real child processes."""

import multiprocessing
import os

import pytest
from fastapi import Header, HTTPException
from fastapi.testclient import TestClient

from dpa_core.workspace import Workspace
from dpa_dags.reports_site import create_site


def check(badge: str = Header("")):
    if not badge:
        raise HTTPException(401)


@pytest.mark.parametrize("path", ["/", "/health", "/reports/1/days.csv"])
def test_every_address_needs_a_login(path):
    assert TestClient(create_site(check, dict)).get(path).status_code == 401


def test_it_says_that_it_has_no_workspace_until_there_is_one_and_survives_its_processes(tmp_path):
    before, others = dict(os.environ), multiprocessing.active_children()
    client = TestClient(create_site(check, lambda: {"DPA_HOME": str(tmp_path)}), headers={"badge": "yes"})
    refusal = client.get("/")
    assert refusal.status_code == 503 and f"{tmp_path} has no dpa.toml" in refusal.text
    assert refusal.headers["content-type"].startswith("text/plain")

    Workspace.create(tmp_path)
    assert "No report yet" in client.get("/").text
    assert "no longer kept" in client.get("/?report=old").text
    assert dict(os.environ) == before

    for child in set(multiprocessing.active_children()) - set(others):
        child.kill()
    assert "Reload" in client.get("/").text
    assert "No report yet" in client.get("/").text
