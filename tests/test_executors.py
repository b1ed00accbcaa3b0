import json
import multiprocessing
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import fedshrink as fs
import pytest
from distributed import Client, LocalCluster
from fedshrink.cli import main
from fedshrink.simulation import simulate_risk

pytestmark = pytest.mark.slow
SIZES = {"users": 60, "samples": 5, "dim": 16, "bits": 2}
COMMAND = "simulate --users 60 --samples 5 --dim 16 --bits 1,2 --trials 40 --json"


def numbers(executor):
    risks = simulate_risk(
        fs.protocols.Distribution(8), fs.LocalPrivacy(1), [100, 300], trials=30, executor=executor
    )
    return fs.simulate(**SIZES, trials=50, executor=executor).to_dict(), risks.to_dicts()


@pytest.fixture(scope="module")
def cluster():
    with (
        LocalCluster(
            host="127.0.0.1", n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_every_executor_gives_the_same_numbers(cluster):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert numbers(None) == numbers(pool) == numbers(cluster.get_executor())


def test_the_command_takes_workers_or_a_scheduler(cluster, capsys):
    printed = []
    for where in ("", "--workers 2", f"--scheduler {cluster.scheduler.address}"):
        assert main(f"{COMMAND} {where}".split()) == 0
        printed.append(json.loads(capsys.readouterr().out))
    assert printed[0] == printed[1] == printed[2]


def test_a_lost_worker_changes_nothing(cluster):
    victim, killed = cluster.cluster.workers[0], []

    def kill_mid_run():
        deadline = time.monotonic() + 60
        while not (tasks := cluster.processing().get(victim.worker_address)) and time.monotonic() < deadline:
            time.sleep(0.005)
        killed.append(tasks)
        victim.process.process._process.kill()

    killer = threading.Thread(target=kill_mid_run)
    killer.start()
    shared = fs.simulate(**SIZES, trials=1500, executor=cluster.get_executor(pure=False))
    killer.join()
    assert killed[0]
    assert shared == fs.simulate(**SIZES, trials=1500)


@pytest.mark.parametrize(
    ("lose", "words"),
    [
        (lambda cluster: cluster.sync(cluster.scheduler.close), "closed before the trials were done"),
        (lambda cluster: cluster.scale(0), "the last worker left"),
    ],
    ids=["scheduler", "worker"],
)
def test_the_command_says_in_one_line_that_its_cluster_is_gone(lose, words):
    with LocalCluster(
        host="127.0.0.1",
        protocol="tcp",
        processes=False,
        n_workers=1,
        threads_per_worker=1,
        dashboard_address="127.0.0.1:0",
    ) as cluster:
        endless = COMMAND.replace("--trials 40", "--trials 1000000")
        arguments = f"{endless} --scheduler {cluster.scheduler_address}".split()
        with subprocess.Popen([sys.executable, "-m", "fedshrink", *arguments], stderr=subprocess.PIPE) as run:
            try:
                deadline = time.monotonic() + 60
                while cluster.scheduler.n_tasks < 2 and time.monotonic() < deadline:
                    time.sleep(0.05)
                lose(cluster)
                lines = run.communicate(timeout=60)[1].decode().splitlines()
            finally:
                run.kill()
    assert (run.returncode, len(lines)) == (1, 1), lines
    assert words in lines[0]
