"""Someone who types a page's commands into bash, in order.

There, `dpa` is a function that has this process run the command, to save starting Python each time. Only
`dpa serve` gets a process of its own, which runs until the reader is closed.
"""

import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from itertools import pairwise
from pathlib import Path

import pytest

from dpa_core.workspace import Workspace
from dpa_tasks.cli.app import main
from tests.ad_server import served
from tests.docs.pages import ROOT, Block, blocks
from tests.servers.programs import free_port, program

_PRELUDE = """
set -euo pipefail
dpa() {{
    printf '%s\\0' "$PWD" "${{DPA_HOME-}}" "${{MLFLOW_TRACKING_URI-}}" "$@" > ~/call
    echo >&{link}
    read -r status <&{link}
    cat ~/stdout
    cat ~/stderr >&2
    [[ $1 != serve ]] || cd ~    # what follows goes in a second terminal
    return "$status"
}}
make() {{ :; }}       # it has made the environment that the tests run in
airflow() {{ :; }}    # tests/end_to_end has one
"""
_WITH_AIRFLOW = ("up", "demo")
"""tests/end_to_end runs these."""


class Reader(ExitStack):
    def __init__(self, home):
        """In a home folder that looks like a checkout."""
        super().__init__()
        self.home, self.server, self._port = home, None, free_port()
        self._path = os.pathsep.join(
            [*(str(Path(program(each)).parent) for each in ("curl", "jq")), os.defpath]
        )
        (home / "examples").symlink_to(ROOT / "examples")
        (home / ".venv").symlink_to(sys.prefix)
        # Whatever address a page gives, curl reaches only our own server.
        (home / ".curlrc").write_text(f'fail\nsilent\nshow-error\nconnect-to = "::127.0.0.1:{self._port}"\n')

    def follow(self, page, **variables):
        """Gives the last block's output. A `text` block right after commands is a part of what they print."""
        steps = []
        for block, after in pairwise([*blocks(page), Block("", "")]):
            if block.script:
                steps.append((block.script, after.text if after.language == "text" else ""))
        self.type(
            "".join(f"{{\n{script}}} > ~/output{n}\n" for n, (script, _) in enumerate(steps)), **variables
        )
        outputs = [(self.home / f"output{n}").read_text(encoding="utf-8") for n in range(len(steps))]
        for (script, shown), output in zip(steps, outputs, strict=True):
            lines = (".*".join(map(re.escape, line.split("…"))) for line in shown.splitlines())
            assert re.search("(?s:.*)".join(f"^{line}$" for line in lines), output, re.M), script + output
        return outputs[-1]

    def type(self, script, **variables):
        ours, theirs = socket.socketpair()
        with ours, ours.makefile("rb") as calls, (self.home / "errors").open("w+") as errors:
            with theirs:
                shell = subprocess.Popen(
                    ["bash", "-c", _PRELUDE.format(link=theirs.fileno()) + script],
                    cwd=self.home,
                    env={"HOME": self.home, "PATH": self._path, **variables},
                    stdin=subprocess.DEVNULL,
                    stderr=errors,
                    pass_fds=[theirs.fileno()],
                )
            for _ in calls:
                ours.sendall(b"%d\n" % self._dpa(*(self.home / "call").read_text().split("\0")[:-1]))
            assert shell.wait() == 0, (self.home / "errors").read_text()[-3000:]

    def _dpa(self, folder, workspace, mlflow, *arguments):
        with (
            (self.home / "stdout").open("w", encoding="utf-8") as stdout,
            (self.home / "stderr").open("w", encoding="utf-8") as stderr,
            redirect_stdout(stdout),
            redirect_stderr(stderr),
            chdir(folder),
            pytest.MonkeyPatch.context() as patch,
        ):
            print("$ dpa", *arguments, file=stderr)
            patch.setenv("DPA_HOME", workspace)
            patch.setenv("MLFLOW_TRACKING_URI", mlflow)
            patch.setattr(sys, "argv", ["dpa", *arguments])
            if arguments[0] == "serve" and not self.server:
                options = [*arguments[1:], f"--port={self._port}"]
                self.server = self.enter_context(served(Workspace.open(), *options, port=self._port))
            if arguments[0] in ("serve", *_WITH_AIRFLOW):
                return 0
            with pytest.raises(SystemExit) as stop:
                main()
            return stop.value.code
