"""What format 1 stored opens the same for ever. The files under data/format1 are never made again."""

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

GOLDEN = Path(__file__).parent / "data" / "format1"
MESSAGES = json.loads((GOLDEN / "messages.json").read_text())
EXPECTED = json.loads((GOLDEN / "expected.json").read_text())
DOCUMENTS = {"plan": fs.Plan, "population": fs.Population, "aggregator-contrast": fs.Aggregator}


def stored(name):
    return (GOLDEN / f"{name}.json").read_text()


@pytest.mark.parametrize("case", MESSAGES, ids=lambda case: case["name"])
def test_a_message_decodes_to_the_same_bits(case):
    channel = fs.Channel(**case["channel"])
    y = channel.decode(bytes.fromhex(case["message"]), case["stream"])
    assert [value.hex() for value in y[:24].tolist()] == case["y"]
    assert hashlib.sha256(y.astype("<f8").tobytes()).hexdigest() == case["y_sha256"]
    assert channel.encode(np.resize(case["x"], channel.dim), case["stream"]).hex() == case["message"]


@pytest.mark.parametrize("evidence", ["contrast", "std", "known", "se"])
def test_a_stored_round_gives_the_same_summaries(evidence):
    resumed = fs.Aggregator.from_json(stored(f"aggregator-{evidence}"))
    summaries, damaged = resumed._wire.decode(list(resumed._first.values()), list(resumed._first))
    assert not damaged
    for name, values in EXPECTED[evidence].items():
        np.testing.assert_allclose(np.nan_to_num(getattr(summaries, name)), values, rtol=1e-14)


def test_a_stored_plan_and_population_serve_a_client():
    client = EXPECTED["client"]
    records = np.array(client["records"], float)
    assert fs.Plan.from_json(stored("plan")).encode(records, "é 7").hex() == client["message"]
    result = fs.Population.from_json(stored("population")).personalize(records)
    np.testing.assert_allclose([result.estimate, result.se], [client["estimate"], client["se"]], rtol=1e-12)


@pytest.mark.parametrize("name", DOCUMENTS)
def test_documents_come_back_whole_and_a_later_format_is_refused(name):
    fields = json.loads(stored(name))
    assert json.loads(DOCUMENTS[name].from_json(stored(name)).to_json()) == fields
    with pytest.raises(ValueError, match="format 2 and this release reads format 1: upgrade"):
        DOCUMENTS[name].from_json(json.dumps(fields | {"format": 2}))


def check_elsewhere(*prefix, **environment):
    done = subprocess.run(
        [*prefix, sys.executable, __file__], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("width", ["avx512", "avx2", "sse4.2", "baseline"])
def test_every_vector_width(width):
    if check_elsewhere(FEDSHRINK_SIMD=width) != width:
        pytest.skip(f"this processor has no {width}")


@pytest.mark.skipif(
    not shutil.which("qemu-x86_64") or platform.machine() != "x86_64", reason="needs qemu-user"
)
def test_a_processor_without_avx_aes_or_carryless_multiplication():
    assert check_elsewhere("qemu-x86_64", "-cpu", "Nehalem", FEDSHRINK_SIMD="") == "sse4.2"


if __name__ == "__main__":
    for each in MESSAGES:
        test_a_message_decodes_to_the_same_bits(each)
    test_a_stored_round_gives_the_same_summaries("contrast")
    test_a_stored_plan_and_population_serve_a_client()
    print(fs.channel.simd_name())
