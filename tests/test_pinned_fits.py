"""`fit` on the example data. A change that moves these numbers changes users' answers, and must mean to."""

import json
from pathlib import Path

import fedshrink as fs
import numpy as np
import pandas as pd
import pytest

PINS = json.loads((Path(__file__).parent / "data/pinned_fits.json").read_text())


@pytest.mark.parametrize("pin", PINS.values(), ids=PINS)
def test_the_answers_stay(examples, pin):
    result = fs.fit(pd.read_csv(examples / pin["file"]), by="group", **pin["options"])
    np.testing.assert_allclose(result.estimate[:: pin["every"]], pin["estimate"], rtol=1e-9)
    np.testing.assert_allclose(result.se[:: pin["every"]], pin["se"], rtol=1e-9)
    np.testing.assert_allclose([result.estimate.sum(0), result.se.sum(0)], pin["sums"], rtol=1e-9)
