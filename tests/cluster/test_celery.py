"""The DAGs on two Celery workers that share no folder. The tests share one start of the Compose file."""

from contextlib import suppress
from datetime import UTC, datetime
from ipaddress import ip_address

import httpx
import polars as pl
import psutil
import pytest

from dpa_core.clock import DAY, iso
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.simulation.traffic import Market
from dpa_core.workspace import Workspace
from dpa_tasks import pipeline
from dpa_tasks.registry.models import load_champion
from dpa_tasks.registry.tracking import Tracking
from dpa_tasks.services.airflow_retention import DAG_IDS
from tests.cluster.stack import WORKERS, running_cluster
from tests.scenario import T0, WINDOW, at

MODELS = ("click", "conversion", "lookalike")
BACKFILLED = range(60, 62)
"""The windows whose late impressions come after the first runs."""


class Log:
    """A simulated day."""

    def __init__(self):
        traffic = Market(products=20, users=2000, opens_at=T0).traffic(T0, T0 + DAY, 400)
        is_late = (
            pl.col("timestamp").is_between(
                at(BACKFILLED.start * WINDOW), at(BACKFILLED.stop * WINDOW), "left"
            )
            & ~pl.col("event_id").is_in(traffic.clicks["impression_id"].implode())
            & (pl.int_range(pl.len()) % 10 == 0)
        )
        self.on_time = traffic.by_kind() | {"impressions": traffic.impressions.filter(~is_late)}
        self.late = traffic.impressions.filter(is_late)
        self._rows = traffic.impressions.tail(200).cast(pl.String)

    def load(self, workspace):
        for kind, events in self.on_time.items():
            ingest_frame(workspace.events, kind, events)

    def scores(self, workspace, model):
        return load_champion(Tracking.connect(workspace), model).score(self._rows).tolist()


@pytest.fixture(scope="module")
def log():
    return Log()


@pytest.fixture(scope="module")
def cluster(log):
    with running_cluster() as cluster:
        with cluster.workspace() as workspace:
            log.load(workspace)
        yield cluster


@pytest.fixture(scope="module")
def killed(cluster):
    """The worker that died with conversion's checkpoint written, its lock held and its commit under way."""
    waiting = "SELECT 1 FROM pg_locks WHERE relation = 'dpa.steps'::regclass AND NOT granted"
    with cluster.database("dpa") as ledger:
        ledger.execute("LOCK TABLE dpa.steps IN EXCLUSIVE MODE")  # stops writers alone
        cluster.unpause("conversion")
        cluster.wait_for(lambda: ledger.execute(waiting).fetchone() or cluster.tasks("state=failed"))
        assert not cluster.tasks("state=failed")
        (task,) = cluster.tasks("state=running")
        assert task["task_id"] == "train"
        worker = cluster.workers[task["hostname"]]
        cluster.processes.kill(worker)
    cluster.processes.start(worker)  # as its restart policy says
    return worker


@pytest.fixture(scope="module")
def embedded(log, tmp_path_factory):
    """Each model's scores on one machine, and the click model's with the late impressions on time."""
    workspace, now = Workspace.create(tmp_path_factory.mktemp("embedded")), datetime.now(UTC)
    log.load(workspace)
    scores = {}
    for model in MODELS:
        pipeline.run(workspace, model, now, plots=False)
        scores[model] = log.scores(workspace, model)
    ingest_frame(workspace.events, "impressions", log.late)
    pipeline.run(workspace, "click", now, restate_from=at(0), plots=False)
    return scores | {"backfilled": log.scores(workspace, "click")}


@pytest.fixture(scope="module")
def scores(cluster, killed, log):
    """The rest of the work is done while Airflow waits to try the killed task again."""

    def after_first_run(model):
        assert cluster.finished_run(model).state == "success"
        with cluster.workspace() as workspace:
            return log.scores(workspace, model)

    for dag in ("click", "lookalike"):
        cluster.unpause(dag)
    scores = {model: after_first_run(model) for model in ("click", "lookalike")}
    with cluster.workspace() as workspace:
        ingest_frame(workspace.events, "impressions", log.late)
    first, last = (iso(T0 + window * WINDOW) for window in (BACKFILLED[0], BACKFILLED[-1]))
    cluster.airflow("backfills", {"dag_id": "dpa_click", "from_date": first, "to_date": last})
    cluster.unpause("reports")
    cluster.wait_for(
        lambda: (
            not any(run["end_date"] is None for run in cluster.runs("click"))
            and len(cluster.runs("click", "run_type=backfill")) == len(BACKFILLED)
        )
    )
    return scores | {"backfilled": after_first_run("click"), "conversion": after_first_run("conversion")}


def test_the_one_line_file_gives_every_dag(cluster):
    cluster.wait_for(lambda: len(cluster.airflow("dags")["dags"]) == len(DAG_IDS))
    dags = cluster.airflow("dags")["dags"]
    assert {dag["dag_id"]: dag["relative_fileloc"] for dag in dags} == dict.fromkeys(DAG_IDS, "dpa.py")


@pytest.mark.parametrize("name", [*MODELS, "backfilled"])
def test_the_scores_are_those_of_the_embedded_run(killed, embedded, scores, name):
    assert len(set(embedded[name])) > 10
    assert scores[name] == embedded[name]


def test_the_backfill_is_green_and_has_changed_the_model(cluster, scores):
    assert [run["state"] for run in cluster.runs("click", "run_type=backfill")] == ["success"] * 2
    assert scores["backfilled"] != scores["click"]


def test_the_killed_task_is_tried_again_and_its_model_is_registered_once(cluster, killed, scores):
    run = cluster.finished_run("conversion")
    assert (run.tasks["train"]["try_number"], run.states["train"]) == (2, "success")
    assert cluster.champion("conversion")["version"] == "1"


def test_both_workers_ran_tasks_and_give_their_logs(cluster, scores):
    done = {task["hostname"]: task for task in cluster.tasks("state=success&operator=Step")}
    assert set(done) == set(cluster.workers)
    for task in done.values():
        path = "dags/{dag_id}/dagRuns/{dag_run_id}/taskInstances/{task_id}/logs/{try_number}".format(**task)
        assert "Worker startup parse complete" in str(cluster.airflow(path))


def test_the_workers_keep_nothing_of_the_workspace(cluster, scores):
    for worker in WORKERS:
        home = cluster.compose.folder(worker) / "workspace"
        # `serving` has a spool for the events that an ad server takes, and a worker takes none.
        assert {path.name for path in home.iterdir()} <= {"airflow", "cache", "dpa.toml", "serving"}


def test_the_ad_server_takes_up_the_champions(cluster, scores):
    champions = {model: int(cluster.champion(model)["version"]) for model in MODELS}
    cluster.wait_for(lambda: cluster.processes.is_healthy("ad-server"))
    cluster.wait_for(
        lambda: httpx.get(f"{cluster.ads_url}/health", timeout=60).json()["champions"] == champions
    )


def test_the_reports_page_reads_the_stores_through_the_connections(cluster, scores):
    assert cluster.finished_run("reports").state == "success"
    assert "report.html" in cluster.page("dpa/").text
    assert cluster.page("dpa/health").text.count("no champion") == 2


def test_every_health_check_passes(cluster, scores):
    for name in cluster.processes.running():
        cluster.wait_for(lambda name=name: cluster.processes.is_healthy(name))


def test_every_listener_is_on_loopback_and_nothing_connects_out(cluster, scores):
    for name in cluster.processes.running():
        sockets = []
        for member in cluster.processes.members(name):
            with suppress(psutil.NoSuchProcess):
                sockets += member.net_connections()
        assert all(ip_address((each.raddr or each.laddr).ip).is_loopback for each in sockets), name


def test_no_secret_is_in_a_log_an_xcom_a_rendered_field_or_mlflow(cluster, scores):
    import boto3

    logs = [*cluster.root.glob("logs/*"), *cluster.root.glob("*/workspace/airflow/logs/**/*.log")]
    places = {str(path): path.read_bytes() for path in logs}
    for name in ("airflow", "mlflow"):
        dump = cluster.processes.run("databases", "pg_dump", "--data-only", cluster.database_url(name))
        places[name] = dump.stdout.encode()
    with cluster.workspace():
        for stored in boto3.Session().resource("s3").Bucket("dpa").objects.filter(Prefix="mlflow/"):
            places[stored.key] = stored.get()["Body"].read()

    assert b"data_docs_url" in places["airflow"] and b"op_args" in places["airflow"]
    assert b"dpa-click" in places["mlflow"]
    for expected in ("MLmodel", "task_id=train/attempt=2.log"):
        assert any(place.endswith(expected) for place in places)
    assert not [
        (name, place)
        for name, secret in cluster.compose.secrets.items()
        for place, content in places.items()
        if secret.encode() in content
    ]
