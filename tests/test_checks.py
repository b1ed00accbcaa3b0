from decimal import Decimal

import fedshrink as fs
import numpy as np
import pandas as pd
import pytest
from fedshrink import protocols
from fedshrink._base import checks

CHANNEL = fs.Channel(2, 1.0, seed=0)


@pytest.mark.skipif(np.finfo(np.longdouble).maxexp <= 1024, reason="a longdouble is a double here")
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "call",
    [
        lambda huge: checks.real_array("x", huge),
        lambda huge: checks.real_array("x", np.array([None, huge], object)),
        lambda huge: checks.number("x", huge, infinite=True),
        lambda huge: checks.number("x", np.array(huge), infinite=True),
        lambda huge: CHANNEL.encode([0, huge], 0),
        lambda huge: CHANNEL.encode_batch([[0, huge]]),
        lambda huge: fs.Channel(2, 1.0, center=huge, seed=0),
        lambda huge: protocols.PrivUnitG(2, 1.0).encode([[0, huge]]),
        lambda huge: protocols.GaussianSigns(2, 1.0).encode([[0, huge]], users=[0]),
        lambda huge: fs.fit(np.array([1, 2, 3, huge]), by=list("aabb")),
    ],
)
def test_a_longdouble_past_the_range_of_doubles_is_refused(call, sign):
    with pytest.raises(ValueError, match="range of doubles"):
        call(sign * np.longdouble("1e400"))


def test_other_numbers_past_the_range_of_doubles_are_refused():
    with pytest.raises(ValueError, match="range of doubles"):
        checks.number("x", 10**400, infinite=True)
    with pytest.raises(ValueError, match=r"x\[1\] is 1E\+400"):
        checks.real_array("x", [1, Decimal("1e400")])


def test_a_true_infinity_or_nan_is_left_to_the_caller():
    values = [1.5, np.inf, -np.inf, np.nan]
    np.testing.assert_array_equal(
        checks.real_array("x", np.array(values, np.longdouble)), values, strict=True
    )
    assert checks.number("x", np.longdouble("inf"), infinite=True) == np.inf


def test_none_and_na_are_nan():
    given = np.array([[1, None], [pd.NA, True]], object)
    np.testing.assert_array_equal(checks.real_array("x", given), [[1, np.nan], [np.nan, 1]], strict=True)
    assert given[1, 0] is pd.NA


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "int4"])
def test_the_narrow_types_of_machine_learning(name):
    values = np.array([3, -2]).astype(getattr(pytest.importorskip("ml_dtypes"), name))
    np.testing.assert_array_equal(checks.real_array("x", values), [3.0, -2.0], strict=True)
    assert CHANNEL.encode(values, 0) == CHANNEL.encode([3.0, -2.0], 0)


@pytest.mark.parametrize("kind", ["c16", "U1", "S1", "M8[s]", "m8[s]", "V2", [("a", "f8")]], ids=str)
def test_other_types_are_refused(kind):
    with pytest.raises(TypeError, match="real numbers"):
        checks.real_array("x", np.zeros(2, kind))
