"""Whole processes: start-up, and a sweep on one worker and two."""

import subprocess
import sys
from pathlib import Path

import pytest

FLIGHTS = Path(__file__).parent.parent / "examples" / "flights.csv"
STARTS = {
    "import numpy": ["-c", "import numpy"],
    "import fedshrink": ["-c", "import fedshrink"],
    "fedshrink --version": ["-m", "fedshrink", "--version"],
    "fedshrink estimate, on flights": [
        "-m",
        "fedshrink",
        "estimate",
        FLIGHTS,
        "--by",
        "group",
        "--bits",
        "3",
    ],
}


def python(*arguments):
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


@pytest.mark.parametrize("name", STARTS)
def test_start_up(timed, name):
    timed("start-up", name, python(*STARTS[name]))


@pytest.mark.parametrize("workers", [1, 2])
def test_sweep(timed, workers):
    command = "-m fedshrink simulate --users 200 --samples 10 --dim 64 --bits 1,2,4 --trials 150 --workers"
    timed("a long sweep", f"--workers {workers}", python(*command.split(), str(workers)))
