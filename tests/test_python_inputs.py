"""Tables as Python users have them. Whatever carries labels is matched by label, or refused."""

import uuid
from decimal import Decimal

import fedshrink as fs
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

IDS = list("aabbccdd")
X = [1.0, 3.0, 4.0, 8.0, 2.0, 3.0, 9.0, 12.0]
MEANS = [2, 6, 2.5, 10.5]


@pytest.fixture
def frame():
    return pd.DataFrame({"g": IDS, "x": X, "y": np.square(X)}, index=list("stuvwpqr"))


def test_a_series_of_groups_is_aligned_or_refused(frame):
    for table in (frame[["x"]], frame.x, {"x": frame.x}):
        assert fs.fit(table, by=frame.g[::-1]).local.ravel().tolist() == MEANS
    assert (
        fs.fit({"x": frame.x, "g": frame.g.sort_values(ascending=False)}, by="g").local.ravel().tolist()
        == MEANS
    )
    with pytest.raises(ValueError, match="index of by lacks 's'"):
        fs.fit(frame, by=frame.g.reset_index(drop=True))
    with pytest.raises(ValueError, match="has repeats"):
        fs.fit(frame, by=frame.g.set_axis(IDS))


def test_a_series_as_one_record_or_as_an_argument_is_matched_by_name(frame):
    population, swapped = fs.fit(frame, by="g").population, pd.Series({"y": 50.0, "x": 2.0})
    for record in (swapped, swapped.to_dict(), [swapped]):
        assert population.personalize(record).local.tolist() == [2, 50]
    assert fs.fit(frame, by="g", noise_var=swapped).population.noise_var.tolist() == [2, 50]
    assert fs.Plan.from_scale(["x", "y"], swapped, swapped, seed=1) == fs.Plan.from_scale(
        ["x", "y"], [2, 50], [2, 50], seed=1
    )
    with pytest.raises(ValueError, match="no column 'x'"):
        population.personalize(swapped.rename({"x": "z"}))
    with pytest.raises(ValueError, match="noise_var has no entry for column 'x'"):
        fs.fit(frame, by="g", noise_var=swapped.rename({"x": "z"}))


def test_a_series_of_one_columns_records(frame):
    population = fs.fit(frame, by="g", values="x").population
    assert population.personalize(frame.x).n.tolist() == [8]
    assert population.personalize(frame.iloc[1]).local.tolist() == [3]
    with pytest.raises(ValueError, match="no column 'x'"):
        population.personalize(frame.y)


def test_from_means_keeps_labels_and_matches_its_arguments_to_them(frame):
    grouped = frame.groupby("g")
    result = fs.fit(
        fs.Summaries.from_means(
            grouped.mean(), grouped.size()[::-1], sample_var=grouped.var().iloc[::-1, ::-1]
        ),
        estimator="reml",
    )
    assert (result.groups, result.columns) == (list("abcd"), ("x", "y"))
    assert result.estimate == pytest.approx(fs.fit(frame, "g", estimator="reml").estimate)
    means, se = grouped.x.mean(), grouped.x.sem()
    expected = fs.fit(fs.Summaries.from_means(means.to_numpy(), se=se.to_numpy())).estimate
    for summaries in (
        fs.Summaries.from_means(means, se=se[::-1]),
        fs.Summaries.from_means(means.to_numpy(), se=se[::-1], groups=list("abcd")),
    ):
        assert fs.fit(summaries).groups == list("abcd")
        assert np.array_equal(fs.fit(summaries).estimate, expected)
    with pytest.raises(ValueError, match="in se, the table has no column 'x'"):
        fs.Summaries.from_means(grouped.mean(), se=grouped.sem().add_suffix("_se"))


def test_summaries_with_columns_in_another_order(frame):
    population = fs.fit(frame, by="g").population
    assert np.array_equal(
        population.personalize(fs.summarize(frame, "g", ["y", "x"])), population.personalize(frame, "g")
    )


def test_a_pilot_without_ids_hides_no_client():
    pilot = fs.Summaries.from_means([1, 2, 4], [5, 5, 5], sample_var=[1, 1, 1])
    plan = fs.Plan.from_pilot(pilot, seed=1)
    messages = {client: plan.encode([client, client + 1.0], client) for client in range(6)}
    with pytest.raises(ValueError, match="pilot has no ids of its own"):
        plan.combine(messages, pilot)
    assert plan.combine(messages, [pilot]).clients == 9


def test_a_pilot_has_the_union_of_its_clients_columns(frame):
    pilot = {"p": frame[["y"]], "q": frame[["x", "y"]], "r": fs.summarize(frame[["x"]] + 1)}
    plan = fs.Plan.from_pilot(pilot, seed=1)
    assert plan.columns == ("y", "x")
    assert plan.combine(plan.encode_all(frame, by="g"), pilot).clients == 6
    with pytest.raises(ValueError, match="1 columns, but 2 are expected"):
        fs.Plan.from_pilot([np.ones((3, 2)), np.ones((3, 1))])


@pytest.mark.parametrize("bits", [None, 3])
@pytest.mark.parametrize(
    "call",
    [
        lambda t: (t, ["origin", "month"]),
        lambda t: (t[["delay"]], t[["origin", "month"]][::-1]),
        lambda t: (t, [t.origin, "month"]),
        lambda t: (t.set_index(["origin", "month"]), ["origin", "month"]),
        lambda t: (t[["delay"]], pd.MultiIndex.from_frame(t[["origin", "month"]])),
        lambda t: (pl.from_pandas(t), ["origin", "month"]),
        lambda t: (pa.table(t), ("origin", "month")),
    ],
)
def test_several_by_columns_are_a_group_by(call, bits):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "origin": rng.choice(["a", "a/1", "b"], 1200),
            "month": rng.integers(1, 13, 1200),
            "delay": rng.normal(size=1200),
        }
    )
    result, expected = (
        fs.fit(*call(table), bits=bits),
        table.groupby(["origin", "month"], sort=False).delay.mean(),
    )
    long = pa.table(result.table())
    assert result.groups == list(expected.index)
    assert long.column_names[:3] == ["origin", "month", "column"]
    assert long["local"].to_pylist() == pytest.approx(list(expected))
    assert "origin  month  column" in repr(result)


def test_one_key_in_a_list_an_index_or_a_series(frame):
    numbered = frame.assign(g=[1, 1, 2, 2, 3, 3, 4, 4])
    for result in (
        fs.fit(frame, ["g"]),
        fs.fit(frame.set_index("g"), "g"),
        fs.fit(numbered, numbered.g),
        fs.fit(frame, frame[["g"]]),
    ):
        assert (result.columns, result.table().columns[0]) == (("x", "y"), "group")
        assert result.local[:, 0].tolist() == MEANS
    with pytest.raises(ValueError, match="no column 'h'"):
        fs.fit(frame, ["g", "h"])


UUIDS = [uuid.UUID(int=k // 2) for k in range(8)]


@pytest.mark.parametrize("bits", [None, 3])
@pytest.mark.parametrize("repeats", [1, 200])
@pytest.mark.parametrize(
    "make",
    [
        lambda x, k: pd.DataFrame({"g": pd.cut(np.arange(8).tolist() * k, 4), "x": x}),
        lambda x, k: pd.DataFrame(
            {"g": pd.PeriodIndex([f"2020-0{1 + i // 2}" for i in range(8)] * k, freq="M"), "x": x}
        ),
        lambda x, k: pd.DataFrame({"g": UUIDS * k, "x": x}),
        lambda x, k: {"g": UUIDS * k, "x": x},
        lambda x, k: {"g": [1, 1, "b", "b", 2.5, 2.5, (1, 2), (1, 2)] * k, "x": x},
        lambda x, k: {"g": np.array([0.0, -0.0, 1, 1, 2, 2, 3, 3] * k), "x": x},
        lambda x, k: {"g": np.tile(np.arange(8) // 2, k).astype("datetime64[D]"), "x": x},
        lambda x, k: pa.table({"g": pa.array(IDS * k, pa.string_view()), "x": x}),
        lambda x, k: pa.table({"g": pa.array([each.bytes for each in UUIDS] * k, pa.uuid()), "x": x}),
        lambda x, k: pl.DataFrame({"g": [0.0, -0.0, 1, 1, 2, 2, 3, 3] * k, "x": x}),
        lambda x, k: pl.DataFrame({"g": UUIDS * k, "x": x}),
    ],
)
def test_ids_of_any_type(make, repeats, bits, tmp_path):
    result = fs.fit(make(X * repeats, repeats), by="g", bits=bits)
    assert result.local.ravel().tolist() == MEANS
    assert len(result.table()) == len(set(result.groups)) == 4
    result.write(tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").group.nunique() == 4


def test_ids_that_are_one_name_as_text_cannot_share_a_round():
    with pytest.raises(ValueError, match="both named '1'"):
        fs.fit(X, by=[1, 1, "1", "1", 2, 2, 3, 3], bits=3)


@pytest.mark.parametrize(
    ("table", "means"),
    [
        (pa.table({"g": [1, 1, 2], "x": [2**60 + 1, 2**60 + 1, None]}), [2.0**60, np.nan]),
        ({"g": [1, 1, 2], "x": [2**70, 2**70, 0.5]}, [2.0**70, 0.5]),
        (pl.DataFrame({"g": [1, 1, 2], "x": [2**60 + 1, 2**60 + 1, 3]}), [2.0**60, 3]),
        (
            pd.DataFrame(
                {
                    "g": [1, 1, 2],
                    "x": [pd.NA, 1, Decimal(3)],
                    "note": pd.Series(["a", np.nan, "b"], dtype=object),
                }
            ),
            [1, 3],
        ),
        (np.array([(1, 1.0), (1, 2.0), (2, 3.0)], [("g", int), ("x", float)]), [1.5, 3]),
    ],
)
def test_numbers_of_any_type(table, means):
    np.testing.assert_array_equal(fs.summarize(table, "g").means.ravel(), means)


def test_a_list_of_dicts_keeps_its_keys_in_order():
    assert fs.fit([{"g": g, "z": x, "a": x} for g, x in zip(IDS, X, strict=True)], "g").columns == ("z", "a")


def test_counts_and_standard_deviations_give_the_fit_of_the_records(flights):
    # Each aircraft is split in two, so that rows must also be pooled.
    halves = (
        flights.groupby(["group", flights.index % 2], sort=False)
        .air_time.agg(["mean", "count", "std"])
        .reset_index("group")
    )
    result, expected = (
        fs.fit(halves, "group", counts="count", std="std"),
        fs.fit(flights, "group", "air_time"),
    )
    assert result.columns == ("mean",)
    assert result.estimate == pytest.approx(expected.estimate)
    known = fs.fit(halves, "group", "mean", counts="count", noise_var=900, estimator="reml")
    assert known.estimate == pytest.approx(
        fs.fit(flights, "group", "air_time", noise_var=900, estimator="reml").estimate
    )


def test_rows_of_one_group_are_pooled_by_precision():
    table = pd.DataFrame({"g": list("AABCC"), "y": [0.5, 0.6, 0.8, 1, 2], "se": [0.1, 0.15, 0.12, 0, 1]})
    for summaries in (
        fs.summarize(table, "g", se="se"),
        fs.summarize(table.assign(se=table.se**2), "g", mean_var="se"),
    ):
        assert summaries.means.ravel() == pytest.approx([(50 + 0.6 / 0.0225) / (100 + 1 / 0.0225), 0.8, 1])
        assert summaries.moments.evidence.variance.ravel() == pytest.approx(
            [1 / (100 + 1 / 0.0225), 0.0144, 0]
        )


def test_a_value_without_an_error_is_missing_and_named():
    result = fs.fit({"g": list("abcd"), "y": [1, 2.5, 5, 7], "se": [None, 0.5, 1, 2]}, "g", se="se")
    assert result.n.ravel().tolist() == [0, 1, 1, 1]
    assert "treated as missing for group 'a' in column 'y'" in repr(result)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"se": "bad"}, "se is -1 for group 'b' in column 'y'"),
        ({"counts": "bad", "std": "good"}, "counts is -1 for group 'b' in column 'y'"),
        ({"counts": "good", "std": "bad"}, "std is -1 for group 'b' in column 'y'"),
        ({"counts": "good"}, "counts with std"),
        ({"se": "good", "mean_var": "bad"}, "does not tell the noise in one way"),
        ({"se": ["good", "bad"]}, "one column for each of the values"),
    ],
)
def test_errors_name_the_group_and_column(options, words):
    with pytest.raises(ValueError, match=words):
        fs.fit({"g": list("ab"), "y": [1, 2], "good": [2, 2], "bad": [2, -1]}, "g", "y", **options)
