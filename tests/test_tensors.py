"""`compress` and `decompress`: what comes back, the error's law, and the budget."""

import fedshrink as fs
import ml_dtypes
import numpy as np
import pytest
from fedshrink.channel.tensors._codec import _rounded
from scipy import stats

KEY = {"seed": 7, "stream": (3, "clinic")}
FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]


def round_trip(tensors, *bits, **options):
    return fs.decompress(fs.compress(tensors, *bits, **options, **KEY), **KEY)


def kinds_of_values(size=2**16):
    rng = np.random.default_rng(1)
    normal, side = rng.normal(size=size), int(size**0.5)
    alive = rng.random((side, 1)) < 0.7
    return {
        "normal": normal,
        "off centre": 50 + normal,
        "heavy tails": rng.standard_t(2, size),
        "sparse": normal * (rng.random(size) < 0.2),
        "rows and columns": normal.reshape(side, -1)
        * np.exp(rng.normal(size=(side, 1)) + rng.normal(size=side))
        * alive,
    }


def test_names_order_shapes_and_dtypes_come_back():
    rng = np.random.default_rng(0)
    state = {
        f"z é\0 {np.dtype(dtype).name} {shape}": np.asarray(rng.normal(size=shape)).astype(dtype)
        for dtype in FLOATS
        for shape in [(), (1,), (300,), (20, 30), (4, 1, 3, 9), (0,), (3, 0, 2)]
    }
    back = round_trip(state, noise_std=0.01)
    assert list(back) == list(state)
    for name, array in state.items():
        assert (type(back[name]), back[name].shape, back[name].dtype) == (
            np.ndarray,
            array.shape,
            array.dtype,
        )
        assert back[name].flags.writeable
        np.testing.assert_allclose(back[name].astype(float), array.astype(float), atol=0.07)
    assert round_trip({}, 2) == {}
    assert list(round_trip({"": [1.0]}, 2)) == [""]
    assert round_trip([[1.0, 2.0]], 2).shape == (1, 2)


@pytest.mark.parametrize("setting", [{"bits": 0.5}, {"noise_std": 3.0}])
def test_integers_booleans_zeros_and_named_tensors_come_back_exactly(setting):
    rng = np.random.default_rng(0)
    kinds = [f"{sign}{size}" for sign in "iu" for size in (1, 2, 4, 8)]
    state = {kind: np.array([np.iinfo(kind).min, 1, np.iinfo(kind).max], kind) for kind in kinds}
    state |= {
        "mask": rng.random((9, 5)).T < 0.5,
        "swapped": np.arange(5, dtype=">i4"),
        "zeros": np.zeros((90, 9)),
    }
    state |= {"a.var": np.array([1e-9, -np.inf, np.nan]), "b[0]": rng.random(3).astype(ml_dtypes.bfloat16)}
    data = fs.compress(state | {"noisy": rng.normal(size=99)}, **setting, exact=["*.var", "b[0]"], **KEY)
    back, stds = fs.decompress(data, **KEY), fs.noise_std_of(data, **KEY)
    for name, array in state.items():
        np.testing.assert_array_equal(back[name], array)
        assert (back[name].dtype.name, stds[name].shape, stds[name].any()) == (
            array.dtype.name,
            array.shape,
            False,
        )
    assert stds["noisy"].all()


def test_the_order_in_memory_does_not_matter():
    x = kinds_of_values(2**12)["rows and columns"]
    wide = np.repeat(x, 2, axis=1)
    assert (
        len(
            {fs.compress(each, 2, **KEY) for each in (x, np.asfortranarray(x), wide[:, ::2], x.astype(">f8"))}
        )
        == 1
    )


class Tensor:
    """Behaves as a torch tensor that needs a gradient does."""

    def __init__(self, values, dtype):
        self._values, self.dtype = values, f"torch.{dtype}"

    def __array__(self, *arguments, **options):
        raise RuntimeError("Can't call numpy() on Tensor that requires grad")

    def detach(self):
        return self

    def float(self):
        return Tensor(self._values.astype(np.float32), "float32")

    def numpy(self, *, force=False):
        if self.dtype == "torch.bfloat16":
            raise TypeError("Got unsupported ScalarType BFloat16")
        return self._values if force else self.__array__()


@pytest.mark.parametrize("dtype", [*FLOATS, np.int64])
def test_a_torch_tensor_is_sent_as_its_array_is(dtype):
    x = np.random.default_rng(0).normal(0, 9, (30, 20)).astype(dtype).T
    assert fs.compress({"w": Tensor(x, x.dtype.name)}, 3, **KEY) == fs.compress({"w": x}, 3, **KEY)


def standard_errors(x, stream, **setting):
    data = fs.compress(x, **setting, seed=7, stream=stream)
    error = fs.decompress(data, seed=7, stream=stream) - x
    std = fs.noise_std_of(data, seed=7, stream=stream)
    assert not x[std == 0].any()
    assert not error[std == 0].any()
    return error[std > 0] / std[std > 0], x[std > 0]


def looks_standard_normal(z, x):
    ranks = stats.zscore(stats.rankdata(x))
    scores = [z.sum(), (z**2 - 1).sum() / 2**0.5, z @ ranks, z[1:] @ z[:-1]]
    return stats.kstest(z, "norm").pvalue > 1e-4 and np.abs(scores).max() < 4 * len(z) ** 0.5


@pytest.mark.slow
@pytest.mark.parametrize("setting", [{"bits": 0.25}, {"bits": 3}, {"noise_std": 0.3}], ids=str)
@pytest.mark.parametrize("kind", kinds_of_values(4))
def test_the_error_is_gaussian_with_the_stated_deviation(kind, setting):
    z, x = standard_errors(kinds_of_values()[kind], 0, **setting)
    assert looks_standard_normal(z, x)
    for planted in (z * 1.04, z + 0.05, z - 0.05 * stats.zscore(stats.rankdata(x))):
        assert not looks_standard_normal(planted, x)


def test_streams_have_independent_noise_of_one_size():
    x = kinds_of_values(2**12)["heavy tails"]
    streams = [0, 1, (0, 1), (1, 0), (0, "1"), ("a", "b"), ("ab",), ()]
    errors = [standard_errors(x, stream, bits=1)[0] for stream in streams]
    assert np.abs(np.corrcoef(errors) - np.eye(len(streams))).max() < 4 / len(x) ** 0.5
    # Were the noise's size to depend on the draws, the error would not be Gaussian.
    keys = [{"seed": seed, "stream": seed} for seed in range(4)]
    assert len({fs.noise_std_of(fs.compress(x, 1, **key), **key).tobytes() for key in keys}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("bits", [0.25, 1, 4])
@pytest.mark.parametrize("kind", kinds_of_values(4))
def test_the_size_meets_the_budget(kind, bits):
    x = kinds_of_values()[kind]
    # One message's size varies by about 0.006 bit a value, so the lower budgets need a mean.
    sizes = [
        len(fs.compress(x, bits, seed=7, stream=stream)) for stream in range({0.25: 12, 1: 3, 4: 1}[bits])
    ]
    assert 8 * np.mean(sizes) / x.size == pytest.approx(bits, rel=0.02)


@pytest.mark.slow
def test_a_vector_of_several_chunks_meets_the_budget():
    x = np.random.default_rng(3).standard_t(5, 600_001)
    assert 8 * len(fs.compress(x, 0.5, **KEY)) / x.size == pytest.approx(0.5, rel=0.02)


@pytest.mark.slow
def test_many_tiny_tensors_meet_the_budget():
    rng = np.random.default_rng(2)
    state = {f"layer.{number}": rng.normal(0, rng.lognormal(), 66) for number in range(1000)}
    assert 8 * len(fs.compress(state, 2, **KEY)) / 66_000 == pytest.approx(2, rel=0.02)


def test_scales_are_sent_where_they_pay():
    def error(x, bits=2):
        return np.mean((round_trip(x, bits) - x) ** 2) / np.var(x)

    kinds = kinds_of_values(2**14)
    plain = error(kinds["normal"])
    assert error(kinds["normal"].reshape(128, 128)) == pytest.approx(plain, rel=0.05)
    assert error(kinds["off centre"]) == pytest.approx(plain, rel=0.05)
    assert max(error(kinds["sparse"]), error(kinds["rows and columns"])) < plain / 20
    # Marking the zeros takes most of this budget, and still pays.
    assert error(kinds["sparse"], 1) < 0.7 * error(kinds["normal"], 1)


@pytest.mark.parametrize("size", [5e-324, 1e-200, 1e-30, 1e30, 1e249])
def test_any_magnitude_is_sent(size):
    x = kinds_of_values(2**10)["normal"] * size
    state = {"x": x, "constant": np.full(100, size), "spike": np.r_[size, np.full(99, 5e-324)]}
    data = fs.compress(state, 6, **KEY)
    back, stds = fs.decompress(data, **KEY), fs.noise_std_of(data, **KEY)
    for name, array in state.items():
        assert (np.abs(back[name] - array) <= 5 * stds[name]).all()
        assert stds[name].max() < max(size / 20, 1e-250)


def test_bfloat16_is_rounded_once_to_the_nearest():
    every = np.arange(0x7F80, dtype=np.uint16).view(ml_dtypes.bfloat16).astype(float)
    low, high = every[:-1], every[1:]
    middle = (low + high) / 2
    even = np.where(np.arange(len(low)) % 2, high, low)
    for values, nearest in [
        (np.nextafter(middle, 0), low),
        (np.nextafter(middle, np.inf), high),
        (middle, even),
    ]:
        for sign in (1, -1):
            np.testing.assert_array_equal(
                _rounded(sign * values, "", "bfloat16").astype(float), sign * nearest
            )


def test_rounding_keeps_to_finite_values_and_can_be_left_out():
    x = np.full(200, 65504, np.float16)
    data = fs.compress(x, noise_std=100, **KEY)
    wide = fs.decompress(data, rounded=False, **KEY)
    assert (wide.dtype, wide.max() > 65600) == (np.float64, True)
    with pytest.warns(RuntimeWarning, match="past the largest float16"):
        narrow = fs.decompress(data, **KEY)
    np.testing.assert_array_equal(narrow, np.minimum(wide, 65504).astype(np.float16))


@pytest.mark.parametrize(
    ("tensors", "options", "error", "text"),
    [
        (
            {"a": [1.0], "b": [[0.0, np.nan]]},
            {},
            ValueError,
            r"tensors\['b'\]\[0, 1\] is nan; it must be finite",
        ),
        (np.array([-np.inf], ml_dtypes.bfloat16), {}, ValueError, r"tensors\[0\] is -inf"),
        ([1e300], {}, ValueError, "at most 1e.250"),
        ([1e9], {"bits": None, "noise_std": 1e-9}, ValueError, "times the noise"),
        ({"a": [1j]}, {}, TypeError, r"tensors\['a'\] holds complex128"),
        ({"a": {"b": 1.0}}, {}, TypeError, r"tensors\['a'\] is itself a mapping"),
        ({"a": None}, {}, TypeError, "holds object"),
        ([[1.0], [1.0, 2.0]], {}, TypeError, "cannot be read as an array"),
        (np.ma.masked_less([1.0, 2.0], 2), {}, ValueError, "masked"),
        (np.broadcast_to(1.0, (2**16, 2**16)), {}, ValueError, "at most 2..31"),
        ({1: [1.0]}, {}, TypeError, "names of tensors must be strings"),
        ([1.0], {"bits": None}, ValueError, "either bits or noise_std"),
        ([1.0], {"noise_std": 1}, ValueError, "either bits or noise_std"),
        ([1.0], {"bits": 0.01}, ValueError, "bits must be at least 0.1"),
        ([1.0], {"stream": (1, -1)}, ValueError, "stream must be at least 0"),
        ([1.0], {"stream": 1.5}, TypeError, "stream must be an integer"),
        ([1.0], {"seed": 2**128}, ValueError, "seed must be at most"),
    ],
)
def test_bad_arguments_are_refused_by_name(tensors, options, error, text):
    with pytest.raises(error, match=text):
        fs.compress(tensors, **{"bits": 2, **KEY, **options})


def awkward_tensor(rng):
    shape = tuple(rng.choice([1, 2, 9, 40], rng.integers(3, endpoint=True)))
    dtype = FLOATS[rng.integers(4)]
    reach = min(int(ml_dtypes.finfo(dtype).maxexp), 800)
    values = [np.ones(shape), rng.normal(size=shape), rng.normal(1e3, 1, shape) / 1e3][rng.integers(3)]
    for varying in (shape[:1] + (1,) * (len(shape) - 1), shape[-1:], shape):
        values = values * np.exp2(-np.abs(rng.normal(0, rng.choice([0, 0, 2, 100]), varying)))
        values = values * (rng.random(varying) < rng.choice([1, 1, 0.5, 0.03]))
    return np.asarray(values * 2.0 ** rng.integers(-reach, reach - 3)).astype(dtype)


@pytest.mark.slow
def test_awkward_tensors_come_back_within_their_noise():
    rng = np.random.default_rng(4)
    for _ in range(150):
        state = {str(number): awkward_tensor(rng) for number in range(rng.integers(1, 4))}
        peak = max(float(np.abs(array.astype(float)).max()) for array in state.values())
        even = {"noise_std": max(peak * 2.0 ** rng.integers(-40, 20), 1e-250)}
        data = fs.compress(state, **rng.choice([even, *({"bits": bits} for bits in (0.1, 2, 24))]), **KEY)
        back, stds = fs.decompress(data, rounded=False, **KEY), fs.noise_std_of(data, **KEY)
        for name, array in state.items():
            assert (np.abs(back[name] - array.astype(float)) <= 6 * stds[name]).all()
