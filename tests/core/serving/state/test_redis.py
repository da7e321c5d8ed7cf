"""What only Redis can do: be down, lose what it had, and be shared with others."""

import socket

import pytest

from dpa_core import clock
from dpa_core.errors import DpaError, Unavailable
from dpa_core.serving.buckets import EVERYONE, Bucket
from dpa_core.serving.state import journal
from dpa_core.serving.state.following import follow
from dpa_core.serving.state.history import read_profile
from dpa_core.serving.state.interface import Call, Deferred
from dpa_core.serving.state.moving import move_state
from dpa_core.serving.state.opening import open_shared, open_state
from dpa_core.serving.state.spend import Budget, daily_spend
from dpa_core.serving.state.spend_reader import SpendReader
from dpa_core.serving.state.tracking import Charge, record_bill, record_click, record_impression
from dpa_core.store.events import Selection
from dpa_core.workspace import Workspace
from dpa_tasks.doctor.serving import check_redis
from dpa_tasks.forgetting import forget_users
from dpa_tasks.ingest import store_served_events
from tests.servers.redis import PASSWORD
from tests.serving_state import ticket, with_redis

HALF = Bucket("test", 7, "a", 500_000)


def opened(workspace, url):
    workspace = with_redis(workspace, url)
    (state := open_state(workspace)).mend()
    return workspace, state


def click(state, number, total=100, **keys):
    return state.record([Call(record_click, (ticket(number, **keys), Budget(None, total), clock.now()))])[0]


def totals(state):
    return daily_spend(state).select("impressions", "clicks", "billed_micros").sum().row(0)


def costs(workspace):
    store_served_events(workspace)
    clicks = workspace.events.read("clicks", ["cost_micros"], Selection(workspace.events.newest_batch()))
    return clicks.sort("timestamp")["cost_micros"].to_list()


def shown_to(state, user):
    return len(state.past(user, clock.now()).get("impressions", ()))


def restart(redis):
    redis.stop()
    redis.start()


def evict(redis):
    """Some keys go, and no one can tell which."""
    redis.client.set("filler", "x" * 200_000)
    used = redis.client.info("memory")["used_memory"]
    redis.client.config_set("maxmemory-policy", "allkeys-random", "maxmemory", used - 250_000)
    redis.client.config_set("maxmemory", 0)
    assert redis.client.info("stats")["evicted_keys"]


@pytest.mark.parametrize("loss", ["empty", "older snapshot", "newest snapshot", "flush", "eviction"])
def test_whatever_redis_loses_no_budget_is_renewed_no_event_is_lost_and_no_user_returns(
    workspace, own_redis, loss
):
    workspace, state = opened(workspace, own_redis.url)
    reader = SpendReader({("shop", "sale"): 0})
    click(state, 1, user="ann", bucket=HALF), click(state, 2, user="bob", bucket=HALF)
    if loss == "older snapshot":
        own_redis.client.save()
    click(state, 3, user="bob", bucket=HALF)
    forget_users(workspace, ["ann"])
    click(state, 4, user="bob", bucket=HALF)  # only Redis and the spool have this one
    reader.read(state, now := clock.now())
    if loss == "newest snapshot":
        own_redis.client.save()

    {"flush": lambda redis: redis.client.flushdb(), "eviction": evict}.get(loss, restart)(own_redis)
    for use in (lambda: reader.read(state, now), lambda: shown_to(state, "ann")):
        with pytest.raises(Unavailable, match="restarted or has lost keys"):
            use()
    state.mend(), state.link.probe()

    assert (totals(state), shown_to(state, "ann")) == ((4, 4, 40), 0)
    assert [click(state, number, user="bob", bucket=HALF) for number in (2, 3, 4)] == [None] * 3
    assert click(state, 5, bid=99, user="ann", bucket=HALF) == Charge(10, 89)
    assert reader.read(state, now)[EVERYONE]["total_micros"].tolist() == [50]
    assert costs(workspace) == [10] * 4  # less the one that went with its user
    follow(state, workspace.described_events(), clock.now())
    assert (shown_to(state, "ann"), shown_to(state, "bob")) == (0, 3)


@pytest.mark.parametrize(("total", "charge", "runs"), [(30, 10, 2), (29, 9, 3)])
def test_a_click_is_worked_out_again_only_if_others_took_what_it_needs(
    workspace, redis_server, total, charge, runs
):
    (_, state), tries = opened(workspace, redis_server.url), []

    def overtaken(transaction):
        tries.append(record_click(transaction, ticket("own"), Budget(None, total), clock.now()))
        if len(tries) <= 2:
            click(state, len(tries), total)
        return tries[-1]

    assert (state.commit(overtaken).billed_micros, len(tries), totals(state)) == (charge, runs, (3, 3, total))


def test_a_redis_that_is_left_and_used_again_catches_up(workspace, own_redis):
    for number, database in enumerate([0, 1, 0]):
        workspace, state = opened(workspace, f"{own_redis.url}?db={database}")
        click(state, number, total=25)
        store_served_events(workspace)
    assert (totals(state), costs(workspace)) == ((3, 3, 25), [10, 10, 5])


def test_reports_wait_on_disk_while_redis_is_down_and_outlast_their_server(workspace, own_redis):
    workspace, state = opened(workspace, own_redis.url)
    click(state, 1, total=25)
    own_redis.stop()
    for number in (1, 2, 2, 3):
        with pytest.raises(Deferred):
            click(state, number, total=25)
    assert state.spool.unsent() == 4
    with pytest.raises(Unavailable, match=f"Redis at 127.0.0.1:{own_redis.port} failed"):
        store_served_events(workspace)

    own_redis.start()
    assert costs(Workspace.open(workspace.home)) == [10, 10, 5]
    assert (totals(state), state.spool.unsent()) == ((3, 3, 25), 0)
    assert not [path for path in workspace.home.glob("serving/spool.db*") if b"ann" in path.read_bytes()]


def test_a_commit_whose_reply_is_lost_counts_once(workspace, own_redis):
    workspace, state = opened(workspace, f"{own_redis.url}?socket_timeout=0.5")
    calls = [Call(record_bill, (ticket(1), 7, clock.now()))]
    with own_redis.hanging(), pytest.raises(Deferred):
        state.record(calls)
    assert totals(state) == (1, 0, 0)  # Redis has woken, and done it

    state.mend()
    assert (totals(state), daily_spend(state)["exchange_micros"].sum(), state.waiting()) == ((1, 0, 0), 7, 1)


@pytest.mark.parametrize("stored_kinds", [0, 1, 2])
def test_a_drain_that_is_cut_short_before_redis_is_emptied_bills_nothing_twice(
    workspace, own_redis, stored_kinds
):
    workspace, state = opened(workspace, own_redis.url)
    click(state, 1), store_served_events(workspace)
    click(state, 2), state.record([Call(record_bill, (ticket(2), 7, clock.now()))])
    ingest, steps = journal.ingest_frame, iter(range(stored_kinds))

    def failing(store, kind, *others):
        if next(steps, None) is None:
            raise Unavailable("The files are away.")
        ingest(store, kind, *others)
        if kind == "clicks":
            own_redis.client.flushdb()

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(journal, "ingest_frame", failing)
        store_served_events(workspace)
    own_redis.client.flushdb()

    assert (costs(workspace), totals(state), click(state, 1)) == ([10, 10], (2, 2, 20), None)
    assert daily_spend(state)["exchange_micros"].sum() == 7


def test_clicks_that_redis_missed_are_billed_while_the_ledger_is_down(workspace, redis_server, monkeypatch):
    workspace, state = opened(workspace, redis_server.url)
    state.link.trouble = "It is slow."
    with pytest.raises(Deferred):
        click(state, 1, total=15)

    def down():
        raise Unavailable("The ledger is down.")

    monkeypatch.setattr(workspace.database, "read", down)
    with pytest.raises(Unavailable, match="ledger"):
        state.mend()
    state.link.probe()
    assert click(state, 2, total=15) == Charge(5, 5)


def test_after_a_failover_the_new_primary_is_found_by_its_name(
    workspace, own_redis, redis_server, monkeypatch
):
    _, state = opened(workspace, own_redis.url)
    click(state, 1)
    own_redis.client.replicaof("127.0.0.1", redis_server.port)
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, _, *how: resolve(host, redis_server.port, *how))
    with pytest.raises(Unavailable, match="read only"):
        state.link.probe()
    state.mend(), state.link.probe()
    assert (click(state, 2), totals(state)) == (Charge(10, 0), (2, 2, 20))


def test_a_full_redis_counts_as_down_and_can_still_be_drained(workspace, own_redis):
    workspace, state = opened(workspace, own_redis.url)
    click(state, 1)
    own_redis.client.config_set("maxmemory", 1)
    with pytest.raises(Deferred):
        click(state, 2)
    with pytest.raises(Unavailable, match="maxmemory"):
        state.link.probe()
    assert (totals(state), costs(workspace), state.waiting()) == ((1, 1, 10), [10], 0)

    own_redis.client.config_set("maxmemory", 0)
    assert (costs(workspace), totals(state)) == ([10, 10], (2, 2, 20))


def test_workspaces_keep_apart_and_all_that_grows_with_users_expires(workspace, tmp_path, own_redis):
    own_redis.client.set("celery", "theirs")
    _, one = opened(workspace, own_redis.url)
    click(one, 1)
    _, other = opened(Workspace.create(tmp_path / "other"), own_redis.url)

    assert (totals(one), totals(other), shown_to(other, "ann")) == ((1, 1, 10), (0, 0, 0), 0)
    assert one.secret("api_key") != other.secret("api_key") and own_redis.client.get("celery") == "theirs"
    lasting = {key.split(":")[2] for key in own_redis.client.keys("dpa:*") if own_redis.client.ttl(key) < 0}
    assert lasting == {"about", "spend", "changed", "unsaved", "journal"}


def test_an_embedded_state_is_refused_until_it_is_moved_and_then_goes_on(workspace, redis_server):
    old = open_state(workspace)
    key, shown = old.secret("url_secret"), ticket(3)
    click(old, 1, user="gone"), forget_users(workspace, ["gone"])
    click(old, 2, bucket=HALF), old.commit(record_impression, shown, clock.now())
    before = daily_spend(old, by_bucket=True)
    workspace = with_redis(workspace, redis_server.url)
    with pytest.raises(DpaError, match="run `dpa move`"):
        open_state(workspace)
    with pytest.raises(DpaError, match="Stop the ad server"):
        move_state(workspace)
    old.close()

    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("dpa_core.serving.state.shared.saved.Saved.note_drain", lambda *_: 1 / 0)
        move_state(workspace)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("dpa_core.serving.state.folder.Folder.read_secret", lambda *_: 1 / 0)
        move_state(workspace)
    redis_server.client.delete(*redis_server.client.keys(f"{open_shared(workspace).link.prefix}*"))
    assert (move_state(workspace), move_state(workspace)) == (True, False)

    assert not list(workspace.home.glob("serving/state.db*"))
    (workspace.home / "serving/url_secret").unlink()
    new = open_state(workspace)
    assert daily_spend(new, by_bucket=True).equals(before) and new.secret("url_secret") == key
    assert read_profile(new, "ann", clock.now()).frequency == {("shop", "sale"): "2"}
    assert (click(new, 2), click(new, 3, total=25), click(new, 4, user="gone")) == (
        None,
        Charge(5, 5),
        Charge(10, 0),
    )
    assert (totals(new), shown_to(new, "gone"), costs(workspace)) == ((4, 4, 35), 0, [10, 5, 10])

    (workspace.home / "dpa.toml").write_text("")
    with pytest.raises(DpaError, match="keeps its spend in Redis"):
        open_state(Workspace.open(workspace.home))


def test_the_password_may_come_from_the_environment(workspace, redis_server, monkeypatch):
    monkeypatch.setenv("DPA_STORES__REDIS_PASSWORD", PASSWORD)
    assert click(opened(workspace, f"redis://127.0.0.1:{redis_server.port}")[1], 1) == Charge(10, 0)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("redis://:hunter2@127.0.0.1:{}/0", "invalid username-password"),
        ("redis://:hunter2/x@127.0.0.1:{}/0", "is not like redis://"),
        ("redis://127.0.0.1:{}#hunter2@127.0.0.1/0", "is not like redis://"),
        ("redis://:hunter2@127.0.0.1:{}/zero", "is not like redis://"),
        ("redis://127.0.0.1:{}/0?pasword=hunter2", "is not like redis://"),
    ],
)
def test_a_wrong_url_is_named_without_its_password(workspace, redis_server, url, message):
    with pytest.raises(DpaError, match=message) as refusal:
        opened(workspace, url.format(redis_server.port))
    assert "hunter2" not in str(refusal.value) and refusal.value.__cause__ is None


def test_a_newer_format_is_refused(workspace, redis_server):
    _, state = opened(workspace, redis_server.url)
    redis_server.client.hset(f"{state.link.prefix}about", "format", 99)
    with pytest.raises(DpaError, match="format 99"):
        state.mend()


def test_the_doctor_names_settings_that_lose_keys(workspace, own_redis):
    workspace, _ = opened(workspace, own_redis.url)
    own_redis.client.config_set("maxmemory-policy", "volatile-lru")
    findings = [(each.level, each.remedy) for each in check_redis(workspace)]
    assert findings == [
        ("ok", None),
        ("problem", "Set maxmemory-policy to noeviction."),
        ("warning", "Set appendonly to yes."),
    ]
