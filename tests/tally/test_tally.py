"""A tally against the audit of the rows themselves."""

import json
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import calibrant as cal
from calibrant.core.documents import digest
from calibrant.stats.bins import finest_shifts, number_keys, probability_keys, roundest_between
from tests.tally.likeness import LOGITS, MANY, assert_alike, assert_same, forecasts, tallied

HERE = Path(__file__).parent
HEADLINE = (
    ".error.",
    ".verdict",
    ".scores.",
    "decomposition.",
    ".line.",
    ".predicted",
    ".observed",
)


def design(rng, n):
    return {
        "by": {"region": rng.choice(["EU", "US", None], n), "tier": rng.integers(0, 2, n)},
        "time": np.datetime64("2026-01-01T00") + rng.integers(0, 24 * 90, n).astype("m8[h]"),
        "cluster": rng.integers(0, n // 5, n),
        "sample_weight": rng.lognormal(0, 1, n) * (rng.random(n) > 0.1),
        "count": rng.integers(1, 4, n),
    }


def test_a_small_tally_is_exact():
    y, p, rng = forecasts(n=5_000)
    columns = design(rng, 5_000)
    audit = cal.audit(tallied(y, p, 7, **columns))
    assert audit.approximation is None
    assert_same(cal.audit(y, p, **columns), audit)


@pytest.mark.parametrize("weights", [None, [1, 20], "uneven"])
def test_heavy_ties_stay_exact_at_any_size(weights):
    y, p, rng = forecasts()
    drawn = (
        rng.lognormal(0, 1, MANY) if weights == "uneven" else weights and rng.choice(weights, MANY)
    )
    columns = {} if drawn is None else {"sample_weight": drawn}
    p = p.round(2).astype(np.float32)
    audit = cal.audit(tallied(y, p, **columns))
    assert audit.approximation is None
    # Two weights stand for a cell's many, and match their third power only nearly.
    agree = assert_alike if weights == "uneven" else assert_same
    agree(cal.audit(y, p, **columns), audit, but=["isotonic"])


@pytest.mark.parametrize("kind", LOGITS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_pooled_figures_are_exact_or_within_half_a_percent(kind, dtype):
    y, p, _ = forecasts(kind)
    p = p.astype(dtype)
    exact, pooled = cal.audit(y, p, n_bins=7), cal.audit(tallied(y, p), n_bins=7)
    assert_alike(exact, pooled, only=[*HEADLINE, ".ece.value", ".statistic"], but=["hosmer"])
    assert pooled.n == MANY
    assert pooled.scores.brier == pytest.approx(metrics.brier_score_loss(y, p.astype(float)), 1e-12)
    assert_same(exact, pooled, only=[".scores.log_loss", ".certain_misses", ".binned.curve.cases"])
    assert pooled.binned.ece.value == pytest.approx(cal.ece(y, p, n_bins=7), abs=1e-9)


def test_the_result_says_that_it_was_approximated(tmp_path):
    audit = cal.audit(tallied(*forecasts()[:2]))
    assert audit.to_dict()["approximation"]["cells"] < MANY
    assert "Approximated" in repr(audit)
    assert "Approximated" in Path(cal.report(audit, tmp_path / "a.html")).read_text(
        encoding="utf-8"
    )


def test_forecasts_typed_on_an_edge_stay_in_their_bin():
    y, p, rng = forecasts()
    p[::4] = rng.choice([0, 0.3, 0.7, 1 / 3, 1], MANY // 4)
    for typed in (p, p.astype(np.float32)):
        for n_bins in (10, 15, 199):
            pooled = cal.audit(tallied(y, typed, 1), n_bins=n_bins)
            assert pooled.binned.ece.value == pytest.approx(
                cal.ece(y, typed, n_bins=n_bins), abs=1e-8
            )
        assert pooled.scores.certain_misses == (typed == ~y).sum()


def test_slices_and_periods_survive_pooling():
    y, p, rng = forecasts()
    columns = {name: design(rng, MANY)[name] for name in ("by", "time", "sample_weight")}
    p = np.where(columns["by"]["region"] == "EU", p**1.3, p)
    exact, pooled = cal.audit(y, p, **columns), cal.audit(tallied(y, p, **columns))
    assert pooled.slices[0].where == {"region": "EU"}
    assert_alike(exact, pooled, only=[*HEADLINE, "].n", "left_out"], but=["binnings"])


@pytest.mark.parametrize("clusters", [30, MANY // 10])
def test_hashed_clusters_give_nearly_the_same_intervals(clusters):
    y, p, rng = forecasts()
    cluster = rng.integers(0, clusters, MANY)
    y = (
        (rng.random(clusters)[cluster] < p)
        if clusters > 30
        else y ^ (rng.random(MANY) < cluster / 600)
    )
    columns = {"cluster": cluster.astype(str), "by": {"half": rng.integers(0, 2, MANY)}}
    exact, pooled = cal.audit(y, p, **columns), cal.audit(tallied(y, p, **columns))
    assert pooled.clusters == min(clusters, 2_048)
    assert pooled.effective_n < 0.8 * MANY
    assert_alike(exact, pooled, only=[".scores.auc", ".slope.value", ".verdict"])
    for ours, theirs in zip((exact, *exact.slices), (pooled, *pooled.slices), strict=True):
        width = ours.slope.high - ours.slope.low
        assert theirs.slope.high - theirs.slope.low == pytest.approx(width, rel=0.1)
    assert pooled.error.high - pooled.error.value == pytest.approx(
        exact.error.high - exact.error.value, rel=0.15
    )


def test_a_narrow_slice_keeps_its_detail_among_wide_ones():
    y, p, rng = forecasts()
    group, hidden = rng.integers(0, 200, MANY) // 10 * (np.arange(MANY) % 10 + 1), rng.random(MANY)
    p = np.where(group == 0, 0.3001 + 1e-5 * hidden, p)
    y = np.where(group == 0, rng.random(MANY) < 0.6 * hidden, y)
    by = group.astype(str)
    exact, pooled = cal.audit(y, p, by=by), cal.audit(tallied(y, p, by=by))
    assert pooled.slices[0].verdict == "miscalibrated"
    assert_alike(exact, pooled, only=["].error.value", "].verdict"], but=["binnings"])


def test_few_clusters_are_kept_apart_in_many_slices():
    y, p, rng = forecasts()
    total = tallied(y, p, by=rng.integers(0, 100, MANY).astype(str), cluster=np.arange(MANY) % 30)
    audit = cal.audit(total)
    assert {found.clusters for found in (audit, *audit.slices)} == {30}
    assert audit.approximation.slice_buckets is None


def test_float32_beside_float64_is_read_as_typed():
    y, p = [1, 0], [0.7, 0.72]
    total = cal.Tally.of(y, np.float32(p), cluster=[1, 2]) + cal.Tally.of(y, p, cluster=["1", "2"])
    audit = cal.audit(total, n_bins=10)
    assert (audit.binned.ece.value, audit.clusters) == (pytest.approx(0.21), 2)


@pytest.mark.parametrize(("ceiling", "capacity"), [(1, 0.0005), (1, 0.02), (0.9, 0.01)])
def test_a_capacity_from_a_tally(ceiling, capacity):
    y, p, _ = forecasts()
    p = p.clip(max=ceiling)
    taken = cal.decide(tallied(y, p), capacity=capacity).rule.decide(p).mean()
    assert taken == pytest.approx(capacity, rel=0.005, abs=1e-5)


def test_the_order_and_size_of_batches_do_not_matter():
    y, p, rng = forecasts()
    columns = {"by": {"tier": rng.integers(0, 3, MANY)}, "cluster": rng.integers(0, 9_000, MANY)}
    order = np.argsort(p)
    sorted_columns = {
        "by": {"tier": columns["by"]["tier"][order]},
        "cluster": columns["cluster"][order],
    }
    ours, theirs = tallied(y, p, 1, **columns), tallied(y[order], p[order], 23, **sorted_columns)
    assert_alike(cal.audit(ours), cal.audit(theirs), but=["isotonic"], rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("n", [3_000, 100_000])
def test_many_classes(n):
    model = cal.simulate_classes(n, 5, confidence=1.3)
    exact = cal.audit(model.outcome, model.forecast)
    pooled = cal.audit(tallied(model.outcome, model.forecast))
    assert_same(exact, pooled, only=[".brier", ".scores.log_loss", ".events", "verdict"])
    assert_alike(exact, pooled, only=[".scores.", ".classwise.error.value", ".auc", ".slope."])


@pytest.mark.parametrize(
    ("time", "every"),
    [
        (np.datetime64("2001-01-01T00") + np.arange(0, 200_000, 40).astype("m8[h]"), None),
        (np.datetime64("2026-01-01T00:00") + np.arange(0, 1_000, 0.2).astype("m8[m]"), None),
        (
            np.datetime64("2026-01-01") + np.resize([*range(300), "NaT"], 5_000).astype("m8[D]"),
            "week",
        ),
        (1.7e9 + 977.0 * np.arange(5_000), None),
        (np.resize(np.arange(1950, 2020), 5_000), "decade"),
        (np.linspace(0, 1, 5_000), 0.1),
    ],
)
def test_periods_are_those_of_the_rows(time, every):
    y, p, _ = forecasts(n=5_000)
    parts = (
        cal.Tally.of(y[s], p[s], time=time[s], every=every) for s in np.split(np.arange(5_000), 10)
    )
    assert_same(cal.audit(y, p, time=time, every=every), cal.audit(sum(parts)))


def test_the_size_stops_growing(tmp_path):
    total, sizes = cal.Tally(), []
    for seed in range(8):
        y, p, _ = forecasts(n=1_000_000, seed=seed)
        total += cal.Tally.of(y, p)
        sizes.append(len(pickle.dumps(total)))
    assert total.n == 8_000_000
    assert sizes[-1] <= sizes[0] < 10_000_000


def test_a_saved_tally_is_the_same_tally(tmp_path):
    y, p, rng = forecasts(n=30_000)
    columns = design(rng, 30_000)
    for total in (tallied(y, p, **columns), tallied(*forecasts()[:2])):
        loaded = cal.Tally.load(total.save(tmp_path / "t.json"))
        assert json.loads((tmp_path / "t.json").read_text())["format_version"] == 2
        assert_same(cal.audit(total), cal.audit(loaded))
        assert (loaded + total).n == 2 * total.n
    assert cal.Tally.load(cal.Tally().save(tmp_path / "empty.json")).n == 0


def released_rows(name):
    """The rows behind the files of format 1, made without any random generator."""
    row = np.arange(120)
    y, p = row * 7 % 11 < 5, (row % 19 + 0.5) / 19
    if name == "classes":
        return row % 3, np.stack([p / 2, p / 2, 1 - p], axis=1), {"classes": [0, 1, 2]}
    columns = {"by": {"g": np.resize(["a", "b", None], 120)}, "sample_weight": 1 + row % 2}
    time = np.datetime64("2026-01-01") + row.astype("m8[D]")
    return y, p, columns | {"time": time, "every": "month", "cluster": (row // 4).astype(str)}


@pytest.mark.parametrize("name", ["event", "classes"])
def test_format_1_opens_and_adds(name):
    y, p, columns = released_rows(name)
    loaded = cal.Tally.load(HERE / f"format_1_{name}.json")
    assert_same(cal.audit(y, p, **columns), cal.audit(loaded))
    # Clusters and cells must still be found where that release put them.
    fresh = cal.Tally.of(y, p, **columns)
    assert_same(cal.audit(fresh + fresh), cal.audit(loaded + fresh))


def edited(tmp_path, text, old, new):
    """Change a tally's file, and make its checksum again."""
    assert old in text
    content = json.loads(text.replace(old, new, 1))
    content["checksum"] = digest(json.dumps(content["sums"]))
    (tmp_path / "edited.json").write_text(json.dumps(content))
    return tmp_path / "edited.json"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"missed": 0', '"missed": "0"', r"damaged: tally.sums.totals.missed must be a whole"),
        ('"weight": 180.0', '"weight": 181.0', "does not add up to the totals"),
        ('["b"]', '["a"]', r"layers\['groups'\].labels must all differ"),
        ('"part": "', '"part": "!', r"layers\['whole'\].pools\[0\].part must be numbers in base64"),
        ('"bucket_bits": 62', '"bucket_bits": 7', "bucket_bits is out of range"),
        ('"subject"', '"more": 1, "subject"', "newer release.*unknown field 'more'"),
    ],
)
def test_a_damaged_part_is_named(tmp_path, old, new, message):
    with pytest.raises(cal.InputError, match=message):
        cal.Tally.load(edited(tmp_path, (HERE / "format_1_event.json").read_text(), old, new))


def test_numpy_lengths_and_infinite_labels_survive_saving(tmp_path):
    total = cal.Tally.of([0, 1], [0.2, 0.7], time=[1, 9], every=np.int64(7), by=[np.inf, 1])
    path = total.save(tmp_path / "t.json")
    as_text = edited(tmp_path, path.read_text(), '"every": 7', '"every": "7"')
    assert (total + cal.Tally.load(path) + cal.Tally.load(as_text)).n == 6


def test_the_grid_of_format_1_stands():
    keys = probability_keys(np.array([0, 2.0**-118, 0.25, 0.5, 0.875, 1])) / 2**52
    assert keys.tolist() == pytest.approx([-84.140625, -54, -1, 0, 2, 84.140625])


def test_a_rare_label_may_be_absent_from_a_batch_but_not_from_all():
    def of(*labels):
        return cal.Tally.of(labels, [0.2] * len(labels), positive="churn")

    assert cal.audit(of("stay", "pause") + of("churn")).observed == pytest.approx(1 / 3)
    with pytest.raises(cal.InputError, match="never occurs"):
        cal.audit(of("stay") + of("churned"))


@pytest.mark.parametrize("series", [pl.Series, partial(pd.Series, dtype="Int64")])
def test_a_long_id_is_one_cluster_in_every_batch(series):
    long = 2**62 + 1
    batches = [long, None], [long, long + 1]
    total = sum(cal.Tally.of([0, 1], [0.2, 0.6], cluster=series(ids)) for ids in batches)
    assert cal.audit(total).clusters == 3


def test_empty_and_weightless_batches_add():
    y, p, _ = forecasts(n=100)
    nothing = cal.Tally.of(y, p, sample_weight=np.zeros(100), by=np.arange(100) % 2)
    total = cal.Tally.of([], []) + nothing + cal.Tally.of(y, p, sample_weight=p, by=np.zeros(100))
    audit = cal.audit(total)
    assert (audit.n, audit.left_out[0].rows, len(audit.slices)) == (100, 100, 1)
    with pytest.raises(cal.InputError, match="is 0"):
        cal.audit(nothing)


ONE = cal.Tally.of([0, 1], [0.2, 0.6])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ONE + cal.Tally.of([0], [0.2], by=["a"]), "by is not given in one"),
        (lambda: ONE + cal.Tally.of([0], [0.2], sample_weight=[2]), "sample_weight"),
        (lambda: ONE + cal.Tally.of([0], [[0.2, 0.3, 0.5]]), "classes"),
        (lambda: cal.audit(ONE, by=["a", "b"]), "by cannot go with one"),
        (lambda: cal.audit(ONE, costs=cal.Costs(fp=[1, 2], fn=3)), "row to row"),
        (lambda: cal.audit(cal.Tally()), "empty"),
        (lambda: cal.audit([0, 1]), "or else one Tally"),
        (lambda: cal.Tally.of([0], [1.5]), "probabilities"),
        (lambda: cal.Tally.of([0], [0.5], sample_weight=[1e200]), "multiply them"),
        (lambda: cal.Tally.of([0] * 9_000, [0.5] * 9_000, by=np.arange(9_000)), "8,192"),
        (lambda: cal.Tally.of([0], [[0.2, 0.3, 0.5]], cluster=[1]), "clusters needs all rows"),
        (lambda: cal.fit(cal.Tally.of([0], [[0.2, 0.3, 0.5]])), "needs the rows"),
        (
            lambda: cal.Tally.load(HERE.parent / "monitor/monitor_state_1.json"),
            "not a Calibrant tally",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(cal.InputError, match=message):
        call()


@given(st.lists(st.floats(0, 1), min_size=2, max_size=30), st.integers(2, 8))
def test_grids_against_brute_force(numbers, cells):
    p = np.unique(np.abs(numbers))
    keys = probability_keys(p)
    assert (np.diff(keys) >= 0).all()
    assert (np.diff(number_keys(np.unique([*-p, *p])).astype(object)) > 0).all()
    fitting = [shift for shift in range(64) if len(set(keys >> shift)) <= cells]
    assert finest_shifts(np.tile(keys, 2), np.repeat([0, 2], len(p)), 3, cells).tolist() == [
        fitting[0],
        0,
        fitting[0],
    ]
    if len(p) > 1:
        edges = roundest_between(p[:-1], p[1:])
        assert ((p[:-1] < edges) & (edges <= p[1:])).all()
