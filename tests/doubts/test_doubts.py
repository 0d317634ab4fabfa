"""What the detectors say of planted faults. Their error rates are in `promises/doubts.py`."""

import json
import os
import shlex
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.special import expit, logit, softmax

import calibrant as cal
from calibrant.data.dataset import Arguments
from calibrant.doubts.detection import find_signs
from calibrant.doubts.signs import Signs
from calibrant.sources import file_source
from calibrant.sources import source as limits
from calibrant.sources.file_source import FileSource
from calibrant.sources.source import open_source
from calibrant.tally.plan import Plan
from calibrant.tally.tally import read_or_sum
from promises.designs import Design
from promises.doubts import Periods, approved, cluttered, unreviewed, updated


def signs(data, y="y", p="p", **options):
    arguments = Arguments(y, p, **options)
    source = open_source(data, arguments)
    return find_signs(read_or_sum(Plan(arguments), source), source, arguments)


def file_signs(path, y="y", p="p", where=None, stream=None, **options):
    with FileSource([str(path)], print, where, stream=stream) as source:
        return signs(source, y, p, **options)


def typed(doubt):
    """Give the option that a cure names, and its value as a shell would pass it."""
    return shlex.split(doubt.cure.partition(" with ")[2].partition(" (in Python")[0])[:2]


def customers(events=600, repeats=10, seed=0):
    """Each customer's rows share an outcome, and their forecasts differ a little."""
    rng = np.random.default_rng(seed)
    z = rng.normal(0, 1, events)
    y, who = rng.random(events) < expit(z), np.arange(events).repeat(repeats)
    p = expit(z[who] + rng.normal(0, 0.1, len(who)))
    return pl.DataFrame({"y": y[who], "p": p, "shop": rng.integers(0, 30, len(who)), "who": who})


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    "held",
    [
        pl.DataFrame.to_pandas,
        pl.DataFrame.to_arrow,
        pl.DataFrame.lazy,
        lambda frame: frame.to_dict(as_series=False),
        lambda frame: frame.sample(fraction=1, shuffle=True, seed=1),
        lambda frame: frame.with_columns("c" + pl.col("who").cast(pl.String)).rename(
            {"literal": "later"}
        ),
    ],
)
@pytest.mark.parametrize("events", [600, 3_000])
def test_a_key_is_found_in_any_frame(held, events):
    doubt = signs(held(customers(events))).dependence
    assert doubt == signs(customers(events)).dependence
    assert (doubt.kind, typed(doubt)) == ("repeated events", ["--cluster", "who"])
    assert doubt.design_effect == pytest.approx(10, rel=0.05)
    assert events / 2 < doubt.df < events
    json.dumps(doubt.to_dict())


def test_a_key_of_two_columns_is_found_among_leaks(rng):
    table = updated(rng)
    table |= {"won": table["y"], "margin": (2 * table["y"] - 1) * (1 + table["b"] % 17)}
    assert signs(table).dependence.columns == ("a", "b")
    assert signs(table, by="a").dependence.columns == ("a", "b")
    assert signs(table, by=["a", "b"]) == signs(table, cluster=["a", "b"]) == Signs()


def test_columns_that_hold_the_result_are_no_key(rng):
    table = cluttered(Design(30_000), rng)
    margin = np.rint(20 * (logit(table["p"]) + rng.logistic(size=30_000))).astype(int)
    assert signs(table) == signs({"y": margin > 0, "p": table["p"], "margin": margin}) == Signs()


def test_columns_line_up_after_rows_are_left_out(tmp_path, rng):
    frame = customers().sample(fraction=1, shuffle=True, seed=0)
    frame = frame.with_columns(
        pl.when(pl.col("shop") > 1).then("y").alias("y"), w=(pl.col("who") % 5 > 0).cast(int)
    )
    frame.write_csv(path := tmp_path / "rows.csv")
    arguments = Arguments("y", "p", sample_weight="w")
    with FileSource([str(path)], print, "shop < 28") as source:
        rows = source.read(arguments)
        rows = rows.without(rng.random(len(rows)) < 0.2, "not marked for evaluation")
        assert find_signs(rows, source, arguments).dependence.columns == ("who",)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_once(tmp_path):
    os.mkfifo(path := tmp_path / "rows")
    threading.Thread(target=path.write_text, args=[customers().write_csv()], daemon=True).start()
    assert file_signs(path).dependence.columns == ("who",)


def test_odd_and_countless_columns_do_no_harm(tmp_path, rng):
    frame = customers(60)
    n = len(frame)
    odd = {
        "lists": [[1, i] for i in range(n)],
        "dicts": [{"a": i} for i in range(n)],
        "date": [None] * n,
        "day": np.full(n, np.inf),
        "spans": np.arange(n).astype("m8[ms]"),
        "bytes": [b"\xff"] * n,
    }
    odder = {"mixed": [1, "a", None, 2.5] * (n // 4), "year": np.ones(n, complex), 7: range(n)}
    wrong = {"one": 3, "text": "abc", "short": [1], "matrix": np.ones((n, 2)), "week": iter([])}
    wrong["elsewhere"] = pd.Series(range(n), index=range(n, 0, -1))
    wide = {f"x{place}": rng.random(n) for place in range(2_000)}
    plain = {name: frame[name].to_numpy() for name in frame.columns}
    pl.DataFrame(odd | plain).write_parquet(tmp_path / "odd.parquet")
    pl.DataFrame(wide | plain).write_csv(tmp_path / "wide.csv")
    expected = signs(frame)
    for data in (
        odd | odder | wrong | plain,
        pd.DataFrame(odd | odder | plain),
        pa.table(odd | plain),
        pl.DataFrame(wide | odd | plain),
    ):
        assert signs(data) == expected
    assert file_signs(tmp_path / "odd.parquet") == file_signs(tmp_path / "wide.csv") == expected


@pytest.mark.parametrize("is_scattered", [False, True])
def test_a_stream_scales_the_repeats_of_its_first_rows(tmp_path, monkeypatch, is_scattered):
    for module in (limits, file_source):
        monkeypatch.setattr(module, "FIRST_ROWS", 5_000)
    monkeypatch.setattr(limits, "LARGE_ROWS", 10_000)
    frame = customers(4_000).sample(fraction=1, shuffle=is_scattered, seed=0)
    frame.write_parquet(path := tmp_path / "rows.parquet")
    for doubt in (file_signs(path).dependence, signs(frame.lazy()).dependence):
        assert "the first 5,000 rows" in doubt.reason
        assert doubt.design_effect == pytest.approx(10, rel=0.2)


@pytest.mark.parametrize(("events", "decimals"), [(400, 15), (2_000, 2), (30_000, 15)])
def test_copies_are_found_in_arrays_and_in_tallies(events, decimals, rng):
    p = rng.random(events).round(decimals)
    y = rng.random(events) < p
    assert signs(None, y, p) == Signs()
    assert signs(None, y, p, count=np.full(events, 5)) == Signs()
    y, p = y.repeat(5), p.repeat(5)
    for doubt in (signs(None, y, p).dependence, signs(None, cal.Tally.of(y, p), None).dependence):
        assert doubt.kind == "duplicated rows"
        assert doubt.design_effect == pytest.approx(5)


def test_copies_are_found_in_a_tally_that_has_pooled_its_forecasts(rng):
    p, copies = rng.random(300_000), rng.integers(1, 8, 300_000)
    y, perverse = rng.random((2, 300_000)) < [p, abs(2 * p - 1)]
    assert signs(None, cal.Tally.of(perverse, p), None) == Signs()
    doubt = signs(None, cal.Tally.of(y.repeat(copies), p.repeat(copies)), None).dependence
    assert doubt.design_effect == pytest.approx((copies**2).sum() / copies.sum(), rel=0.2)


def test_ties_are_not_copies(rng):
    p = rng.beta(0.3, 0.3, 5_000)
    y, grades = rng.random(5_000) < p, np.arange(1, 100).repeat(1_000)
    for outcome, forecast in (
        (y, rng.binomial(300, p) / 300),
        (y, p.round()),
        (p > 0.5, p.round(3)),
        (np.tile(np.arange(1_000), 99) < 10 * grades, grades / 100),
    ):
        assert signs(None, outcome, forecast).dependence is None


def test_every_kind_of_forecast_shows_its_dependence(rng):
    frame = customers().with_columns(z=logit(pl.col("p")), q=pl.col("p") ** 2)
    expected = signs(frame)
    assert signs(frame, p="z", scale="logit") == signs(frame, p="z", scale="score") == expected
    assert signs(frame, p=None, models=["p", "q"]) == expected
    chances = softmax(rng.normal(0, 2, (500, 4)), axis=1)
    y = rng.multinomial(1, chances).argmax(axis=1)
    assert signs(None, y.repeat(3), chances.repeat(3, axis=0)).dependence.design_effect == 3


def test_shocks_are_measured_alike_in_rows_scores_and_tallies(rng):
    table = Periods(shared=0.03)(rng)
    sums = [Periods(shared=0.03, rows=50)(rng) for _ in range(200)]
    # With a quarter of the rows a day, the excess variance is about a quarter too.
    excess = np.var([(own["y"] - own["p"]).sum() for own in sums]) / np.mean(
        [(own["p"] * (1 - own["p"])).sum() for own in sums]
    )
    tally = cal.Tally.of("y", "p", data=table, time="time")
    for found in (
        signs(table, time="time"),
        signs(table, time="time", scale="score"),
        signs(table, time="time", cluster=np.arange(36_000) % 199),
        signs(None, tally, None),
    ):
        assert typed(found.dependence) == ["--cluster", "time"]
        assert found.dependence.design_effect == pytest.approx(1 + 4 * (excess - 1), rel=0.4)
    assert signs(table, time="time", cluster="time") == Signs()


@pytest.mark.parametrize("start", [0, np.datetime64("2026-01-01")])
def test_the_cure_for_slow_shocks_can_be_typed(start, tmp_path, rng):
    table = Periods(shared=0.05, autocorrelation=0.9, name="day")(rng)
    pl.DataFrame(table | {"day": start + table["day"]}).write_csv(path := tmp_path / "rows.csv")
    doubt = file_signs(path).dependence
    assert doubt == file_signs(path, time="day").dependence
    with FileSource([str(path)], print) as source:
        clusters = source.read(Arguments("y", "p", cluster=typed(doubt)[1])).cluster
    assert 4 <= len(set(clusters)) <= 30


@pytest.mark.parametrize(("cut", "kept"), [(0.25, "p >= 0.25"), (0.8, "p <= 0.8")])
@pytest.mark.parametrize("stream", [False, True])
def test_the_cure_for_unobserved_outcomes_cures(cut, kept, stream, tmp_path, rng):
    pl.DataFrame(unreviewed(Design(5_000), cut, rng)).write_csv(path := tmp_path / "rows.csv")
    assert typed(file_signs(path, stream=stream).outcomes) == ["--where", kept]
    assert typed(file_signs(path, where="p > 0").outcomes)[1] == f"(p > 0) AND {kept}"
    assert file_signs(path, where=kept).outcomes is None


def test_a_cut_off_is_on_the_scale_of_its_own_column(rng):
    table = unreviewed(Design(80_000), expit(-1), rng)
    table |= {"z": logit(table["p"]), "other": rng.normal(size=80_000)}
    found = signs(table, p=None, models=["other", "z"], scale="logit").outcomes
    assert typed(found) == ["--where", "z >= -1"]


def test_a_cliff_gives_the_range(rng):
    table = approved(Design(3_000, centre=-2.5, spread=1), rng)
    cliff = signs(table).cliff
    assert (cliff.low, cliff.high) == (table["p"].min(), table["p"].max())
    assert "above 15.0%" in cliff.note
    p = expit(rng.normal(-2.5, 1, 3_000)).clip(max=0.15)
    assert signs(None, rng.random(3_000) < p, p) == Signs()


@pytest.mark.parametrize("n", [1, 50, 500])
@pytest.mark.parametrize("p", [0.0, 0.3, 1.0, None])
@pytest.mark.parametrize("rate", [0, 0.5, 1])
def test_degenerate_rows_raise_nothing(n, p, rate, rng):
    table = {"y": rng.random(n) < rate, "p": rng.random(n) if p is None else np.full(n, p)}
    table |= {"day": np.arange(n) % 30, "never": np.full(n, np.nan), "w": rng.random(n) ** 40}
    for options in ({}, {"time": "never"}, {"sample_weight": "w", "cluster": "day", "time": "day"}):
        signs(table, **options)


def test_public_forecasts(data):
    playoffs = file_signs(data / "nfl_playoffs.csv", "win_superbowl_outcome", "win_superbowl")
    assert (playoffs.dependence.columns, playoffs.outcomes) == (("season", "team"), None)
    assert file_signs(data / "nfl_elo.csv", "result1", "elo_prob1", "result1 != 0.5") == Signs()
    images = data / "imagenet_resnet34.csv"
    assert file_signs(images, "true_label = pred_label", "confidence") == Signs()
