"""A channel's messages stay the same for ever. The files that hold them are never made again."""

import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import fedshrink as fs
import numpy as np
import pytest

TESTS = Path(__file__).parent
MESSAGES = json.loads((TESTS / "data/format1/messages.json").read_text())
BUDGETS = json.loads((TESTS / "data/format1/messages-for-bits.json").read_text())
POLAR = json.loads((TESTS / "data/format2/messages.json").read_text())
MESSAGES += [case for case in POLAR if "channel" in case]
BUDGETS += [case for case in POLAR if "for_bits" in case]


def check_message(channel, case):
    y = channel.decode(bytes.fromhex(case["message"]), case["stream"])
    assert [value.hex() for value in y[:24].tolist()] == case["y"]
    assert hashlib.sha256(y.astype("<f8").tobytes()).hexdigest() == case["y_sha256"]
    assert channel.encode(np.resize(case["x"], channel.dim), case["stream"]).hex() == case["message"]


@pytest.mark.parametrize("case", MESSAGES, ids=lambda case: case["name"])
def test_a_message_decodes_to_the_same_bits(case):
    check_message(fs.Channel(**case["channel"]), case)


@pytest.mark.parametrize("case", BUDGETS, ids=lambda case: case["name"])
def test_a_budget_picks_the_same_noise_and_message(case):
    channel = fs.Channel.for_bits(**case["for_bits"])
    assert [value.hex() for value in np.atleast_1d(channel.noise_std).tolist()] == case["noise_std"]
    check_message(channel, case)


def output_of(*command, **environment):
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.mark.slow
@pytest.mark.parametrize("width", ["avx512", "avx2", "sse4.2", "baseline"])
def test_every_vector_width(width):
    if output_of(sys.executable, __file__, FEDSHRINK_SIMD=width) != width:
        pytest.skip(f"this processor has no {width}")


@pytest.mark.slow
@pytest.mark.skipif(
    not shutil.which("qemu-x86_64") or platform.machine() != "x86_64", reason="needs qemu-user"
)
def test_a_processor_without_avx_aes_or_carryless_multiplication():
    """The Rust core runs alone, since NumPy's BLAS may be set to instructions that this processor lacks."""
    manifest = TESTS.parent / "rust/core/Cargo.toml"
    report = output_of(
        *("cargo", "test", "--locked", "--manifest-path", manifest, "--test", "golden"),
        *("--config", "target.'cfg(all())'.runner = 'qemu-x86_64 -cpu Nehalem'"),
        *("--", "--include-ignored"),
        FEDSHRINK_SIMD="",
        EXPECTED_SIMD="sse4.2",
    )
    assert "test the_expected_vector_instructions_run ... ok" in report


if __name__ == "__main__":
    for each in MESSAGES:
        test_a_message_decodes_to_the_same_bits(each)
    for each in BUDGETS:
        test_a_budget_picks_the_same_noise_and_message(each)
    print(fs.channel.simd_name())
