"""A Redis with a password: one for each test process, or a test's own to stop and start."""

import signal
from contextlib import ExitStack, contextmanager

import pytest

from tests.servers.programs import extra, free_port, program, running

PASSWORD = "redis-password-9c2e"


class RedisServer:
    """It keeps nothing over a restart, except what `client.save()` has written."""

    def __init__(self, folder):
        self._redis, self._program = extra("redis", "redis"), program("redis-server")
        self._folder, self._running, self.port = folder, ExitStack(), free_port()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self.client = self._redis.Redis.from_url(self.url, decode_responses=True)

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", self.port, "--requirepass", PASSWORD, "--save", ""]
        started = running([self._program, *options], self._folder / "log", self._answers, cwd=self._folder)
        self._process = self._running.enter_context(started)

    def stop(self):
        self._running.close()

    @contextmanager
    def hanging(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def _answers(self):
        try:
            return self.client.ping()
        except self._redis.ConnectionError:
            return False


def _started(folder):
    server = RedisServer(folder)
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    yield from _started(tmp_path_factory.mktemp("redis"))


@pytest.fixture
def own_redis(tmp_path_factory):
    yield from _started(tmp_path_factory.mktemp("redis"))
