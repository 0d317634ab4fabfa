"""Long lazy frames against the same rows in memory."""

import numpy as np
import polars as pl
import pytest
from scipy.special import logit

import calibrant as cal
from calibrant.sources import source as source_module
from tests.tally.likeness import MANY, assert_alike, assert_same, forecasts


@pytest.fixture(autouse=True)
def _short_batches(monkeypatch):
    monkeypatch.setattr(source_module, "LARGE_ROWS", 1_000)
    monkeypatch.setattr(source_module, "BATCH_ROWS", 300_000)


@pytest.fixture(scope="module")
def frame():
    y, p, rng = forecasts()
    bold = p**1.4
    columns = {
        "y": y,
        "p": bold,
        "true": p,
        "z": logit(bold),
        "user": rng.integers(0, 50_000, MANY),
    }
    # A big tie amid other forecasts, where the top 10% end.
    columns["tied"] = np.where((bold > 0.76) & (rng.random(MANY) < 0.6), 0.761234, bold)
    columns |= {"day": rng.integers(0, 20, MANY), "w": rng.choice([1.0, 3.0], MANY)}
    return pl.DataFrame(columns | {"region": rng.choice(["EU", "US"], MANY)})


def both(function, frame, *columns, **options):
    return (function(*columns, data=data, **options) for data in (frame, frame.lazy()))


def test_a_short_lazy_frame_is_collected(frame):
    costs = cal.Costs(fp=1, fn="w")
    assert_same(*both(cal.audit, frame[:900], "y", "p", by=["region"], costs=costs))


def test_an_audit_with_costs(frame):
    exact, pooled = both(cal.audit, frame, "y", "z", scale="logit", costs=cal.Costs(fp=1, fn=2.137))
    assert pooled.approximation
    assert_same(exact, pooled, only=[".decision.cost.value", ".decision.acted", ".near.n"])
    assert_alike(
        exact, pooled, only=[".error.", ".decision.rivals", ".decision.near"], but=["binnings"]
    )


@pytest.mark.parametrize("options", [{}, {"cluster": "user", "sample_weight": "w"}])
def test_a_comparison(frame, options):
    exact, pooled = both(
        cal.compare, frame, "y", ["p", "true", "tied"][: 3 - bool(options)], **options
    )
    assert [model.name for model in pooled.models] == [model.name for model in exact.models]
    assert_same(exact, pooled, only=[".scores.brier", ".brier.value", ".log_loss.value"])
    assert_alike(exact, pooled, only=[".differences"], rel=0.02 if options else 0.005)


def test_the_note_claims_only_what_was_done(frame):
    short = cal.compare("y", ["p", "true"], data=frame[:2_000].lazy()).approximation
    assert (short.cells, "forecasts were pooled" in short.note) == (None, False)
    raw = cal.decide("y", "z", data=frame.lazy(), scale="score", capacity=0.1).approximation
    assert ("forecasts were pooled" in raw.note, "Brier" in raw.note) == (True, False)


def test_a_ranking(frame):
    assert_alike(*both(cal.ranking, frame, "y", ["z", "tied"]), but=["approximation"])


@pytest.mark.parametrize(
    ("column", "options"),
    [
        ("p", {}),
        ("tied", {}),
        ("z", {"scale": "score"}),
        ("p", {"cluster": "user"}),
        ("tied", {"cluster": "user"}),
    ],
)
def test_a_capacity_takes_its_share(frame, column, options):
    exact, pooled = both(cal.decide, frame, "y", column, capacity=0.1, **options)
    assert pooled.rule.decide(frame[column]).mean() == pytest.approx(0.1, rel=0.002)
    assert_alike(exact, pooled, only=[".precision", ".caught", ".threshold"], but=["curve"])
    assert (pooled.check.tied > 1_000) == (column == "tied")


def test_a_tally_refuses_a_capacity_that_it_cannot_place(frame):
    dense = np.where(frame["tied"] == 0.761234, 0.761234 + 1e-12 * frame["p"], frame["p"])
    with pytest.raises(cal.InputError, match="Pass the rows"):
        cal.decide(cal.Tally.of(frame["y"], dense), capacity=0.1)


@pytest.mark.parametrize("options", [{}, {"cluster": "user"}])
def test_an_abstention_answers_the_rows_that_it_counted(frame, options):
    exact, pooled = both(cal.decide, frame, "y", "tied", min_accuracy=0.85, **options)
    answered = pooled.rule.decide(frame["tied"])
    assert pooled.check.answered == pytest.approx(answered.mean(), rel=1e-9)
    assert pooled.check.accuracy == pytest.approx(frame["y"].to_numpy()[answered].mean(), rel=1e-9)
    assert pooled.check.answered == pytest.approx(exact.check.answered, abs=0.03)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"by": ["region"], "cluster": "user"},
        {"time": "day", "capacity": 0.05},
        {"scale": "score", "method": "platt"},
    ],
)
def test_a_fit(frame, options):
    column = "z" if "scale" in options else "p"
    exact, pooled = both(cal.fit, frame, "y", column, **options)
    by = {"by": frame.select("region")} if "by" in options else {}
    ours, theirs = (found.policy.transform(frame[column], **by) for found in (exact, pooled))
    assert np.abs(ours - theirs).mean() < 5e-4
    assert (pooled.n, pooled.conclusion, pooled.policy.columns) == (
        MANY,
        exact.conclusion,
        (column,),
    )
    assert pooled.approximation
    if "scale" not in options:
        assert pooled.gain.value == pytest.approx(exact.gain.value, rel=0.02)


def test_fitting_rows_are_recognised(frame, tmp_path):
    found = cal.fit("y", "p", data=frame.lazy(), test=frame.reverse().lazy())
    assert found.test_overlap == "found"
    assert found.candidates[0].brier == pytest.approx(
        cal.brier_score(frame["y"], frame["p"]), 1e-12
    )
    policy = cal.load(found.policy.save(tmp_path / "policy.json"))
    for audit in both(cal.audit, frame, "y", "p", policy=policy):
        assert (audit.grade, audit.questions[0].status) == ("in_doubt", "fail")
        assert audit.gap.high < audit.tolerance
    assert cal.audit("y", "true", data=frame.lazy(), policy=policy).questions[0].status == "unknown"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: cal.audit("y", "q", data=f), "No column is named 'q'"),
        (lambda f: cal.audit("y", np.zeros(3), data=f), "by its name"),
        (lambda f: cal.audit("y", "p", data=f, split="region"), "all rows at once"),
        (lambda f: cal.fit("y", "p", data=f, by="region", time="day"), "all rows at once"),
        (lambda f: cal.decide("y", "p", data=f, odds="w"), "row to row"),
        (lambda f: cal.audit("y", "p", data=pl.concat([f, f.with_columns(p=2.0)])), "from row"),
    ],
)
def test_refusals(frame, call, message):
    with pytest.raises(cal.InputError, match=message):
        call(frame.lazy())
