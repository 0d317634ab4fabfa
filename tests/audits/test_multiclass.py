"""Scores and audits of many classes."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax, xlogy
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression

import calibrant as cal

NAMES = ["home", "draw", "away"]
MODEL = cal.simulate_classes(3_000, 3, confidence=1.6, spread=1.5)
Y, P = MODEL.outcome, MODEL.forecast
WEIGHT = np.random.default_rng(0).integers(0, 4, len(Y))


def figures(audit):
    errors = [audit.error, audit.classwise.error, *(found.error for found in audit.classes)]
    scores = [audit.scores.brier, audit.scores.log_loss, audit.scores.auc]
    return [*scores, *(end for e in errors for end in (e.low, e.value, e.high))]


@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_scores_agree_with_scikit_learn(weight):
    brier = metrics.brier_score_loss(Y, P, sample_weight=weight)
    log_loss = metrics.log_loss(Y, P, sample_weight=weight)
    auc = metrics.roc_auc_score(Y, P, sample_weight=weight, multi_class="ovr")
    alone = [f(Y, P, sample_weight=weight) for f in (cal.brier_score, cal.log_loss, cal.auc)]
    scores = cal.audit(Y, P, sample_weight=weight).scores
    assert alone == pytest.approx([brier, log_loss, auc])
    assert [scores.brier, scores.log_loss, scores.auc] == pytest.approx(alone)


@pytest.mark.parametrize("rule", ["brier", "log_loss"])
def test_decomposition_agrees_with_brute_force(rule):
    marks = np.eye(3)[Y]

    def score(p):
        return ((p - marks) ** 2 if rule == "brier" else -xlogy(marks, p)).sum(axis=1).mean()

    fitted = np.stack([IsotonicRegression().fit_transform(P[:, k], k == Y) for k in range(3)], 1)
    audit = cal.audit(Y, P)
    of_audit = audit.decomposition if rule == "brier" else audit.log_loss_decomposition
    for parts in (cal.decompose(Y, P, rule=rule), of_audit):
        assert parts.reliability == pytest.approx(score(P) - score(fitted))
        assert parts.uncertainty == pytest.approx(score(marks.mean(axis=0)))
    for parts in (of_audit, cal.decompose(Y, P, rule=rule, n_bins=10)):
        total = parts.reliability - parts.resolution + parts.uncertainty + parts.residual
        assert total == pytest.approx(score(P))
    assert audit.scores.skill.value == pytest.approx(
        1 - audit.scores.brier / audit.decomposition.uncertainty
    )


@pytest.mark.parametrize(
    "name",
    [
        "ece",
        "mce",
        "smooth_ece",
        "debiased_ece",
        "calibration_error",
        "calibration_test",
        "calibration_line",
    ],
)
def test_calibration_measures_mean_the_top_label(name):
    measure = getattr(cal, name)
    expected = measure(P.argmax(axis=1) == Y, P.max(axis=1))
    assert measure(Y, P) == expected
    assert measure(np.array(NAMES)[Y], P.tolist(), classes=NAMES) == expected


def test_the_audit_holds_the_top_labels_error_and_curve():
    audit = cal.audit(Y, P)
    assert audit.error == cal.calibration_error(Y, P)
    assert audit.curve.y == pytest.approx(cal.reliability_curve(Y, P).y)
    assert audit.classwise.error.value == pytest.approx(
        np.mean([found.error.value for found in audit.classes])
    )
    assert json.loads(json.dumps(audit.to_dict(), allow_nan=False))["classes"][0]["events"] > 0


@pytest.mark.parametrize(
    ("folder", "published"),
    [
        ("cifar10_resnet-20", 0.039),
        ("cifar100_resnet-20", 0.103),
        ("agnews_gpt2", 0.184),
        ("pathmnist_resnet50", 0.072),
        ("sst2_gpt2", 0.200),
    ],
)
def test_published_top_label_ece(data, folder, published):
    y, z = (np.load(data / "logits" / folder / f"{name}.npy") for name in ("labels", "logits"))
    assert cal.ece(*cal.top_label(y, z, scale="logit")) == pytest.approx(published, abs=6e-4)
    if z.shape[1] > 2:
        audit = cal.audit(y, z, scale="logit")
        assert cal.ece(y, softmax(z, axis=1)) == pytest.approx(published, abs=6e-4)
        assert audit.binned.ece.value == pytest.approx(published, abs=6e-4)
        assert (audit.verdict, audit.faults) == ("miscalibrated", ("too confident",))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_every_way_to_give_classes_agrees(frame):
    expected = pytest.approx(figures(cal.audit(Y, P)))
    chances = {f"prob_{name}": P[:, k] for k, name in enumerate(NAMES)}
    marks = {f"{name}_won": k == Y for k, name in reversed(list(enumerate(NAMES)))}
    data = frame(chances | marks | {"result": np.char.upper(NAMES)[Y]})
    for audit in (
        cal.audit("result", list(chances), data=data),
        cal.audit(list(marks), list(chances), data=data),
        cal.audit(data["result"], frame(chances)),
        cal.audit(Y, frame(chances)),
        cal.audit(np.eye(3)[Y], P),
        cal.audit(Y, np.log(P) + 7, scale="logit"),
        cal.audit(Y, P * 0.99),
    ):
        assert figures(audit) == expected
    labels = [found.label for found in cal.audit("result", list(chances), data=data).classes]
    assert sorted(labels) == sorted(NAMES)


def test_counts_are_repeated_rows_in_any_order():
    rows = np.random.default_rng(1).permutation(np.arange(len(Y)).repeat(WEIGHT))
    expected = pytest.approx(figures(cal.audit(Y[rows], P[rows], independent=True)))
    assert figures(cal.audit(Y, P, count=WEIGHT)) == expected


def test_repeats_within_a_cluster_add_no_certainty():
    rows = np.arange(len(Y)).repeat(10)
    once, repeated = cal.audit(Y, P), cal.audit(Y[rows], P[rows], cluster=rows)
    assert repeated.classwise.error.low == pytest.approx(once.classwise.error.low, abs=0.003)


def test_groups_periods_and_split_share_a_fault_of_the_top_label():
    row = np.arange(len(Y))
    audit = cal.audit(
        Y, P, by={"g": row % 2}, time=row // 1_000, split=np.where(row % 5, "test", "fit")
    )
    assert (audit.n, len(audit.slices)) == (2_400, 5)
    assert {found.faults for found in audit.slices} == {("too confident",)}
    assert "the top label is too confident" in audit.questions[6].answer


def test_a_timid_top_label_is_called_so():
    model = cal.simulate_classes(3_000, 5, confidence=0.5)
    assert "the top label is too timid" in cal.audit(model.outcome, model.forecast).headline


def test_errors_that_the_top_label_cannot_see():
    y = np.repeat([0, 1, 2], [6_000, 1_000, 3_000])
    audit = cal.audit(y, np.tile([0.6, 0.3, 0.1], (len(y), 1)))
    assert (audit.top_label_verdict, audit.verdict) == ("calibrated", "miscalibrated")
    assert {(c.label, c.faults) for c in audit.classes[:2]} == {
        (1, ("too high",)),
        (2, ("too low",)),
    }


def test_certain_forecasts_do_not_cancel_within_a_class():
    guess = np.arange(3_000) % 3
    audit = cal.audit(np.where(np.arange(3_000) % 5, guess, (guess + 1) % 3), np.eye(3)[guess])
    assert audit.classwise.error.value == pytest.approx(2 * 0.2 / 3)


def test_a_failing_class_is_not_hidden_by_the_verdict():
    model = cal.simulate_classes(40_000, 40, bias=np.eye(40)[7] * 0.7)
    audit = cal.audit(model.outcome, model.forecast)
    assert (audit.verdict, audit.classes[0].label) == ("calibrated", 7)
    assert (audit.grade, "fail in class 7" in audit.headline) == ("miscalibrated", True)
    assert "class 7" in audit.findings[0].text
    assert "class 7" in audit.next_step


def test_a_thousand_sound_classes_can_be_calibrated():
    rng = np.random.default_rng(0)
    guess, n = rng.integers(0, 1_000, 30_000), 30_000
    y = np.where(rng.random(n) < 0.7, guess, (guess + 1) % 1_000)
    p = np.zeros((n, 1_000), np.float32)
    p[np.arange(n), guess], p[np.arange(n), (guess + 1) % 1_000] = 0.7, 0.3
    assert cal.audit(y, p).verdict == "calibrated"


def test_masked_and_absent_classes():
    audit = cal.audit([0, 0, 0, 1], [[np.log(3), 0, -np.inf]] * 4, scale="logit")
    assert audit.scores.brier == pytest.approx(0.375)
    assert any("No case belongs to class 2" in found.text for found in audit.findings)
    audit = cal.audit([0, 2], [[4, 0, -np.inf]] * 2, scale="logit")
    assert (audit.scores.log_loss, audit.scores.certain_misses) == (np.inf, 1)
    assert cal.audit([1], [[0, -2_000, 0]], scale="logit").scores.log_loss < 2_001


def test_ties_go_to_the_first_class_and_float32_keeps_its_bin():
    assert cal.top_label([0, 1], [[0.4, 0.4, 0.2]] * 2)[0].tolist() == [True, False]
    p = np.array([[0.7, 0.2, 0.1], [0.72, 0.18, 0.1]], np.float32)
    assert cal.ece([0, 1], p, n_bins=10) == pytest.approx(0.21)


def test_two_columns_stay_one_event():
    pair = np.stack([1 - P[:, 0], P[:, 0]], axis=1)
    expected = cal.brier_score(Y == 0, P[:, 0])
    assert cal.brier_score(np.where(Y, "b", "a"), pair, classes=["b", "a"]) == expected
    assert cal.brier_score(np.stack([Y != 0, Y == 0], axis=1), pair) == expected
    assert type(cal.audit(Y == 0, pair)) is cal.Audit


@pytest.mark.parametrize(
    ("y", "p", "options", "message"),
    [
        (Y, P, {"costs": cal.Costs(fp=1, fn=3)}, "Costs apply to one event"),
        (Y, P, {"positive": 1}, "positive names the event"),
        (Y, P / 2, {}, "must sum to 1"),
        (np.array(list("HDA"))[Y], pd.DataFrame(P, columns=NAMES), {}, "with classes="),
        (pd.Series(Y)[::-1], pd.DataFrame(P), {}, "different indexes"),
        (Y, ["home", "draw", "awy"], {"data": pd.DataFrame(P, columns=NAMES)}, "mean 'away'"),
    ],
)
def test_refusals(y, p, options, message):
    with pytest.raises(cal.InputError, match=message):
        cal.audit(y, p, **options)
