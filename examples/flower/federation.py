"""Starts a Flower federation on this machine, runs the app on it once, and stops it.

    python examples/flower/federation.py FOLDER [APP]

The population, each node's estimates and the logs are left in FOLDER. APP is another app's folder, such as
examples/fedavg.
"""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

APP = Path(__file__).resolve().parent
DATA = APP.parent / "ames.csv"
CLIENTS = ("Bloomington_Heights", "Greens", "Northpark_Villa", "Stone_Brook", "Veenker")
# Flower turns all three on by default.
QUIET = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
}


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def stop(process):
    """The apps that a Flower process starts watch it, and end when it does."""
    process.kill()
    process.wait()


class Federation:
    def __init__(self, folder, stack):
        self.folder, self._stack, self.nodes = Path(folder).resolve(), stack, {}

    def _environment(self, name):
        (self.folder / name).mkdir(parents=True, exist_ok=True)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return os.environ | QUIET | {"PATH": path, "FLWR_HOME": str(self.folder / name)}

    def _start(self, name, program, port, *options):
        command = [program, "--insecure", "--host", "127.0.0.1", "--port", str(port), *options]
        environment = self._environment(name)
        with (self.folder / name / "log.txt").open("w") as log:
            process = subprocess.Popen(
                command,
                env=environment,
                cwd=self.folder / name,
                stdout=log,
                stderr=log,
            )
        self._stack.callback(stop, process)
        return process

    def start(self, clients):
        port, *node_ports = free_ports(1 + len(clients))
        link, deadline = self._start("server", "flower-superlink", port), time.monotonic() + 120
        (self.folder / "server" / "config.toml").write_text(
            f'[superlink.here]\naddress = "127.0.0.1:{port}"\ninsecure = true\n'
        )
        while link.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        else:
            raise RuntimeError(f"the SuperLink did not start; see {self.folder / 'server' / 'log.txt'}")
        for client, node_port in zip(clients, node_ports, strict=True):
            options = [
                "--superlink",
                f"127.0.0.1:{port}",
                "--node-config",
                f"client='{client}' data='{DATA}'",
            ]
            self.nodes[client] = self._start(client, "flower-supernode", node_port, *options)

    def _flwr(self, *arguments):
        done = subprocess.run(
            ["flwr", *arguments], env=self._environment("server"), capture_output=True, text=True, timeout=900
        )
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)
        return done.stdout

    def run(self, **settings):
        """One round. Returns what the server printed."""
        return self.run_app(APP, **{"population": str(self.folder / "population.json")} | settings)

    def run_app(self, app, **settings):
        """Runs the app in this folder. Returns what the server printed."""
        settings = {"nodes": len(self.nodes)} | settings
        config = " ".join(f"{name}={value!r}" for name, value in settings.items())
        printed = self._flwr("run", str(app), "here", "--stream", "--run-config", config)
        # The command succeeds even if the ServerApp does not.
        runs = json.loads(self._flwr("list", "here", "--format", "json"))["runs"]
        if any(run["status"] != "finished:completed" for run in runs):
            raise RuntimeError(printed)
        return printed


@contextmanager
def federation(folder, clients=CLIENTS):
    with ExitStack() as stack:
        running = Federation(folder, stack)
        running.start(clients)
        yield running


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    with federation(sys.argv[1]) as running:
        print(running.run_app(sys.argv[2]) if sys.argv[2:] else running.run())
