"""Signals, forks and limits, each in a process of its own."""

import os
import signal
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")
START = "import os, resource, sys, numpy as np, fedshrink as fs\n"


def run(program, seconds=60):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", START + program],
        capture_output=True,
        text=True,
        timeout=seconds,
        env=environment,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


SIMULATE = "from fedshrink.cli import main, _simulate; work = lambda: sys.exit(main('simulate --scheme paper "
SIMULATE += "--users 1000 --samples 10 --dim 64 --workers {}'.split()))"


@pytest.mark.slow
@pytest.mark.parametrize(
    "prepare",
    [
        "c = fs.Channel(10**8, 0.1, seed=1, block=16); work = lambda: c.encode(np.zeros(10**8), 0)",
        "c = fs.Channel(1600, 0.02, seed=1, method='paper', block=16); work = lambda: c.encode([1]*1600, 0)",
        SIMULATE.format(1),
        SIMULATE.format(2),
    ],
    ids=["a long vector", "a long search", "a simulation", "a simulation on workers"],
)
def test_ctrl_c_stops_work_that_would_take_minutes(prepare):
    # A run started in the background inherits an ignored SIGINT, which a terminal's does not.
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    program = f"{START}{listen}{prepare}\nprint(flush=True)\nwork()"
    with subprocess.Popen(
        [sys.executable, "-c", program],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            process.stdout.readline()
            time.sleep(2)
            os.killpg(process.pid, signal.SIGINT)
            process.communicate(timeout=1)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert process.returncode in (130, -signal.SIGINT)


def test_a_channel_works_in_a_forked_child():
    run("""
channel, x = fs.Channel(10**5, 0.1, seed=1), np.zeros(10**5)
message = channel.encode(x, 0, threads=4)
if os.fork() == 0:
    y = channel.decode(message, 0, threads=4)
    os._exit(int(channel.encode(x, 0, threads=4) != message or abs(y).max() > 1))
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
""")


@pytest.mark.slow
def test_a_long_vector_takes_under_64_mb_beyond_input_and_output():
    extra = run("""
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
channel, x = fs.Channel(3 * 10**7, 1e-6, seed=1, method="layered"), np.ones(3 * 10**7, "f4")
before = peak()
message = channel.encode(x, 0)
print(peak() - before - len(message))
y = channel.decode(message, 0)
print(peak() - before - len(message) - y.nbytes)
""")
    assert max(map(int, extra.split())) < 64e6


@pytest.mark.slow
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time():
    run("""
import pytest
from fedshrink import bounds, protocols, simulation
plan = fs.Plan.from_scale(list(map(str, range(10**5))), 0, 1)
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for call in (
    lambda: fs.Channel(2**31 + 1, 1.0, seed=1),
    lambda: fs.Channel(64, 1.0, seed=1, block=17),
    lambda: fs.Channel(16, 1e-9, seed=1, method="paper", block=16),
    lambda: fs.Channel(1, 0.1, seed=1, method="paper").encode([1e3], 0),
    lambda: fs.Channel(10**7, 0.1, seed=1, framed=False).decode(b"\\xff" * 999, 0),
    lambda: fs.channel.ZipfCode(1.5).decode(b"abc", count=2**62),
    lambda: fs.reference.encode([0.0] * 16, 0.01, 1.0, 0),
    lambda: plan.combine((client, b"") for client in range(20_000)),
    lambda: fs.simulate(users=10**9, samples=1, dim=16, bits=2),
    lambda: fs.simulate(users=10**4, samples=1, dim=10**8, bits=2),
    lambda: fs.simulate(users=9, samples=1, dim=16, bits=2, trials=10**12),
    lambda: simulation.simulate_risk(protocols.Distribution(9), fs.Bits(1), 10**12),
    lambda: protocols.SubsetSelection(2**24 + 1, 1.0),
    lambda: protocols.PublicCoinTester(2**20, 1.0),
    lambda: protocols.SubsetSelection(9, 1.0).unpack(b"", 10**15),
    lambda: bounds.sdpi_kl(np.full((10**5, 2), 0.5)),
):
    with pytest.raises(ValueError):
        call()
""")


@pytest.mark.slow
def test_importing_the_package_loads_only_numpy_and_needs_no_extra():
    heavy = "{'scipy', 'pyarrow', 'narwhals', 'pandas', 'matplotlib', 'flwr', 'distributed'}"
    assert run(f"print({heavy} & sys.modules.keys())").strip() == "set()"
    run("""
sys.modules.update(dict.fromkeys(["matplotlib", "flwr", "distributed", "dask"]))
assert fs.simulate(users=9, samples=1, dim=16, bits=2, trials=2).regret > 0
assert fs.fit([1, 2, 3, 4, 5, 7], by=list("aabbcc"), bits=3).traffic.total_bytes
""")
