"""docker/compose.yaml as Compose reads it, with its host names, ports and folders moved to this machine.

Each service has a loopback address of its own, so one that looked for another at 127.0.0.1 would fail.
"""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

from tests.servers.programs import free_port, program

DOCKER = Path(__file__).parents[2] / "docker"
_PORT = re.compile(r"(?:port[ =]|grpc=|-p |:)(\d{4})(?![\w@])", re.IGNORECASE)
_GRPC = 10_000  # SeaweedFS also listens this far above each of its ports


def read_compose(folder):
    """Docker's folder must have been copied there. No engine is needed."""
    command = [program("docker-compose"), "--profile", "*", "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env={"HOME": str(folder)}, capture_output=True, text=True)


def copy_docker(folder):
    shutil.copytree(DOCKER, folder, ignore=shutil.ignore_patterns(".env"), dirs_exist_ok=True)


def make_env(folder):
    subprocess.run([sys.executable, folder / "make_env.py"], check=True, capture_output=True)
    return dict(line.split("=", 1) for line in (folder / ".env").read_text().splitlines())


class Compose:
    def __init__(self, root):
        self._root = root
        copy_docker(root / "docker")
        self.secrets = make_env(root / "docker")
        read = read_compose(root / "docker")
        assert read.returncode == 0, read.stderr
        self._file = json.loads(read.stdout.replace("$$", "$"))
        self.services = self._file["services"]
        network = f"127.{1 + secrets.randbelow(250)}.{secrets.randbelow(250)}"
        self.hosts = {name: f"{network}.{number}" for number, name in enumerate(self.services, 1)}
        self._publishers = {
            port["published"]: name for name, own in self.services.items() for port in own.get("ports", ())
        }
        words = [word for name in self.services for word in self._command(name)]
        words += [f"{key}={value}" for name in self.services for key, value in self._variables(name).items()]
        self._ports = dict(zip(set(_PORT.findall(" ".join(words))), _free_ports(), strict=False))

    def url(self, name):
        (port,) = self.services[name]["ports"]
        return f"http://{self.hosts[name]}:{self._ports[str(port['target'])]}"

    def folder(self, name):
        """Stands for the root of the service's container."""
        return self._root / name

    def command(self, name):
        return [self._moved(name, word) for word in self._command(name)]

    def health_check(self, name):
        form, *words = (self._moved(name, word) for word in self.services[name]["healthcheck"]["test"])
        return ["sh", "-c", *words] if form == "CMD-SHELL" else words

    def environment(self, name):
        programs = [Path(program(each)).resolve() for each in ("initdb", "weed", "wget")]
        programs = [Path(sys.executable), *programs, Path(program("redis-server"))]
        path = os.pathsep.join([*(str(each.parent) for each in programs), os.defpath])
        machine = {"PATH": path, "HOME": str(self.folder(name)), "HOSTNAME": self.hosts[name]}
        return machine | {key: self._moved(name, value) for key, value in self._variables(name).items()}

    def lay_out(self, name):
        """Makes the service's volumes and files."""
        self.folder(name).mkdir()
        for volume in self._volumes(name):
            Path(self._moved(name, volume)).mkdir(parents=True, exist_ok=True)
        for mounted in self.services[name].get("configs", ()):
            config, target = (
                self._file["configs"][mounted["source"]],
                Path(self._moved(name, mounted["target"])),
            )
            target.parent.mkdir(exist_ok=True)
            target.write_text(config.get("content") or Path(config["file"]).read_text())

    def _command(self, name):
        return [word for part in ("entrypoint", "command") for word in self.services[name].get(part) or ()]

    def _variables(self, name):
        image = dict(word.split("=") for word in self._from_image(name, "ENV"))
        image.pop("NUMBA_CACHE_DIR", None)  # or each worker would spend a minute compiling
        return image | self.services[name].get("environment", {})

    def _volumes(self, name):
        own = [volume["target"] for volume in self.services[name].get("volumes", ())]
        return [*own, *self._from_image(name, "VOLUME")]

    def _from_image(self, name, instruction):
        if not self.services[name]["image"].startswith("dpa:"):
            return []
        return " ".join(re.findall(f"^{instruction} (.*)", (DOCKER / "Dockerfile").read_text(), re.M)).split()

    def _moved(self, name, text):
        def address(found):
            host = self._publishers[found[2]] if found[1] == "localhost" else found[1]
            return f"{self.hosts[host]}:{found[2]}"

        text = re.sub(r"\b(0\.0\.0\.0|127\.0\.0\.1)\b", self.hosts[name], text)
        text = re.sub(rf"(?<![\w-])(localhost|{'|'.join(self.hosts)}):(\d{{4}})(?![\w@])", address, text)
        text = re.sub(rf"\b({'|'.join(self._ports)})(?![\w@-])", lambda found: self._ports[found[1]], text)
        files = [config["target"] for config in self.services[name].get("configs", ())]
        tops = "|".join({re.escape(Path(each).parts[1]) for each in (*self._volumes(name), *files)})
        return re.sub(rf"(?<![\w/:])/({tops})\b", rf"{self.folder(name)}/\1", text) if tops else text


def _free_ports():
    seen = set()
    while True:
        if (port := free_port()) + _GRPC < 2**16 and port not in seen:
            seen |= {port, port + _GRPC, port - _GRPC}
            yield str(port)
