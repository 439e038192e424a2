"""Run real Kubo and anvil on loopback, for tests and scripts."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from scripts.programs import anvil_program, kubo_program

START_SECONDS = 60


@dataclass(frozen=True)
class Anvil:
    url: str
    pid: int
    # The well-known development keys that anvil funds, as 0x-prefixed hex.
    keys: tuple[str, ...]


@contextmanager
def running_anvil(*arguments: str) -> Iterator[Anvil]:
    """A fresh chain on a free port, unless `arguments` name one with --port."""
    port = () if "--port" in arguments else ("--port", "0")
    command = [anvil_program(), "--host", "127.0.0.1", *port, *arguments]
    ready = r"Listening on (\S+)\n"
    with _running(command, ready, os.environ) as (pid, output):
        keys = tuple(re.findall(r"\(\d+\) (0x[0-9a-f]{64})", output))
        yield Anvil(f"http://{re.findall(ready, output)[0]}", pid, keys)


class Kubo:
    """A daemon that knows no peers. It keeps its ports and blocks across `stop` and `start`."""

    api_url: str
    gateway_url: str

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.environment = {**os.environ, "IPFS_PATH": str(folder), "IPFS_TELEMETRY": "off"}
        self._daemon = ExitStack()
        folder.mkdir(parents=True, exist_ok=True)
        self.run("init", "--profile=test,autoconf-off,announce-off")
        self._configure("Routing", Type="none")
        self._configure("HTTPRetrieval", Enabled=False)
        self._configure("Gateway", NoDNSLink=True)
        self._configure("AutoNAT", ServiceMode="disabled")

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        """Run the `ipfs` command on this repository and return its standard output."""
        command = [kubo_program(), *arguments]
        done = subprocess.run(
            command, env=self.environment, input=stdin, capture_output=True, timeout=120
        )
        if done.returncode:
            raise RuntimeError(f"ipfs {' '.join(arguments)} failed: {done.stderr.decode()}")
        return done.stdout

    def start(self) -> None:
        command = [kubo_program(), "daemon"]
        self._daemon.enter_context(_running(command, "Daemon is ready", self.environment))
        api_port = (self._folder / "api").read_text().strip().rpartition("/")[2]
        self.api_url = f"http://127.0.0.1:{api_port}"
        self.gateway_url = (self._folder / "gateway").read_text().strip()
        gateway_port = self.gateway_url.rpartition(":")[2]
        loopback = "/ip4/127.0.0.1/tcp/"
        self._configure("Addresses", API=loopback + api_port, Gateway=loopback + gateway_port)

    def stop(self) -> None:
        self._daemon.close()

    def _configure(self, section: str, **values: object) -> None:
        path = self._folder / "config"
        config = json.loads(path.read_text())
        config.setdefault(section, {}).update(values)
        path.write_text(json.dumps(config))


@contextmanager
def running_kubo(folder: Path) -> Iterator[Kubo]:
    kubo = Kubo(folder)
    try:
        kubo.start()
        yield kubo
    finally:
        kubo.stop()


@contextmanager
def _running(
    command: Sequence[str], ready: str, environment: Mapping[str, str]
) -> Iterator[tuple[int, str]]:
    """Yield the process id and the output so far, once that output matches `ready`."""
    # A file, because a pipe that nobody drains would block the program.
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("wb") as sink:
        process = subprocess.Popen(command, env=environment, stdout=sink, stderr=sink)
        try:
            deadline = time.monotonic() + START_SECONDS
            while not re.search(ready, output := log.read_text(errors="replace")):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{output}")
                time.sleep(0.02)
            yield process.pid, output
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
