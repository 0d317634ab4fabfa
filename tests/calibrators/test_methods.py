"""Each calibrator against its definition, an oracle or a worked case."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit, softmax
from sklearn.calibration import _SigmoidCalibration
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

import calibrant as cal
from calibrant.policy.steps import Ramp, Stairs

MODEL = cal.simulate(3_000, confidence=1.6, shift=0.4)
P, Y = MODEL.forecast, MODEL.outcome
GRID = np.linspace(0.001, 0.999, 200)


def classes(n=400, size=4):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 1.5, (n, size))
    return 2 * logits + np.arange(size), (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize("n", [300, 40_000])
def test_platt_is_scikit_learns_on_the_logit(n):
    model = cal.simulate(n, confidence=1.6, shift=0.4)
    theirs = _SigmoidCalibration().fit(logit(model.forecast), model.outcome).predict(logit(GRID))
    ours = cal.PlattCalibrator().fit(model.forecast, model.outcome).transform(GRID)
    assert ours == pytest.approx(theirs, abs=1e-5)


@pytest.mark.parametrize("size", [1e9, 1, 1e-8])
def test_platt_ignores_the_scale_of_scores(size):
    scores, y = np.repeat([-size, size], 10), [1] * 2 + [0] * 8 + [1] * 8 + [0] * 2
    fitted = cal.PlattCalibrator(scale="score").fit(scores, y)
    assert fitted.transform([-size, size]) == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize("method", [cal.PlattCalibrator, cal.AutoCalibrator])
def test_a_calibrated_model_is_left_nearly_unchanged(method):
    levels = np.array([0.001, 0.01, 0.5])
    y = (np.arange(10_000) < 10_000 * levels[:, None]).ravel()
    assert method().fit(levels.repeat(10_000), y).transform(levels) == pytest.approx(
        levels, rel=0.1
    )


def test_beta_is_a_regression_on_two_logs():
    def logs(p):
        return np.column_stack([np.log(p), -np.log1p(-p)])

    theirs = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10).fit(logs(P), Y)
    ours = cal.BetaCalibrator().fit(P, Y).transform(GRID)
    assert ours == pytest.approx(theirs.predict_proba(logs(GRID))[:, 1], abs=1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_temperature_worked_case(dtype):
    y = [1, 1, 1, 0]
    on_logits = cal.TemperatureCalibrator(scale="logit").fit(np.full(4, 4, dtype), y)
    on_probabilities = cal.TemperatureCalibrator().fit(np.full(4, expit(4), dtype), y)
    assert on_logits.temperature_ == pytest.approx(4 / np.log(3))
    assert on_probabilities.temperature_ == pytest.approx(3.641, abs=1e-3)


@pytest.mark.parametrize("logits", [[4] * 4, [[0, 4, -np.inf]] * 4])
def test_temperature_says_why_it_gives_up(logits):
    with pytest.warns(UserWarning, match="point the wrong way"):
        fitted = cal.TemperatureCalibrator(scale="logit").fit(logits, [1, 0, 0, 0])
    assert fitted.temperature_ == np.inf
    assert fitted.transform(logits).max() == 0.5


@pytest.mark.parametrize("method", [cal.TemperatureCalibrator, cal.AutoCalibrator])
def test_a_masked_class_stays_at_0(method):
    logits = [[4, 0, -np.inf]] * 4
    fitted = method(scale="logit").fit(logits, [0, 0, 0, 1])
    assert fitted.transform(logits)[0] == pytest.approx([0.75, 0.25, 0])


@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
@pytest.mark.parametrize("n", [400, 50_000])
def test_temperature_by_direct_search(size, n):
    logits, y = classes(n, 4 if n < 1_000 else 70)

    def gradient(sharpness):
        return (softmax(sharpness * logits, axis=1) * logits).sum() - logits[np.arange(n), y].sum()

    fitted = cal.TemperatureCalibrator(scale="logit").fit((logits * size).astype(np.float32), y)
    sharpness = size / fitted.temperature_
    assert gradient(sharpness * (1 - 1e-5)) < 0 < gradient(sharpness * (1 + 1e-5))


def test_flawless_top_labels_give_a_finite_temperature():
    logits = 3 * np.eye(3)[[0, 1, 2] * 4]
    fitted = cal.TemperatureCalibrator(scale="logit").fit(logits, [0, 1, 2] * 4)
    assert 0.85 < fitted.transform(logits).max() < 0.99


@pytest.mark.parametrize(("name", "known"), [("cifar10", 1.6701), ("cifar100", 1.4402)])
def test_temperatures_of_public_networks(data, name, known):
    folder = data / "logits" / f"{name}_resnet-20"
    logits, y = np.load(folder / "logits.npy"), np.load(folder / "labels.npy")
    found = cal.TemperatureCalibrator(scale="logit").fit(logits, y).temperature_
    assert found == pytest.approx(known, abs=1e-4)


@pytest.mark.parametrize("method", [cal.VectorCalibrator, cal.MatrixCalibrator])
@pytest.mark.parametrize("size", [2, 4])
def test_structured_scaling_minimises_its_objective(method, size):
    logits, y = classes(size=size)
    n, diagonal = len(y), np.eye(size)
    tempered = cal.TemperatureCalibrator(scale="logit").fit(logits, y).transform(logits)
    z = np.log((n * tempered + 1 / size) / (n + 1))
    free = diagonal if method is cal.VectorCalibrator else np.ones((size, size))

    def logs(flat):
        return log_softmax(z @ (diagonal + free * flat[size:].reshape(size, -1)).T + flat[:size], 1)

    def objective(flat):
        strength = np.append(np.ones(size), np.where(diagonal, 1, size - 1)) * size / n
        return -logs(flat)[np.arange(n), y].mean() + strength @ flat**2

    best = np.exp(logs(minimize(objective, np.zeros(size + size**2), tol=1e-8).x))
    assert method(scale="logit").fit(logits, y).transform(logits) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("decimals", [2, 12])
def test_isotonic_is_scikit_learns(decimals):
    p, new = P.round(decimals), np.random.default_rng(0).random(40_000)
    theirs = IsotonicRegression(out_of_bounds="clip").fit(p, Y).predict(new)
    assert cal.IsotonicCalibrator(bounded=False).fit(p, Y).transform(new) == pytest.approx(theirs)


def test_isotonic_keeps_tiny_float32_scores_apart():
    p = np.array([1e-8, 2e-8, 3e-7, 4e-7], np.float32)
    assert cal.IsotonicCalibrator(bounded=False).fit(p, [0, 0, 1, 1]).transform(p).tolist() == [
        0,
        0,
        1,
        1,
    ]


def test_centred_isotonic_makes_no_ties():
    assert (np.diff(cal.IsotonicCalibrator(centred=True).fit(P, Y).transform(GRID)) > 0).all()


@pytest.mark.parametrize("seed", range(12))
def test_venn_abers_by_refitting(seed):
    rng = np.random.default_rng(seed)
    p = rng.integers(2, 19, 40) / 20
    y = rng.random(40) < (p if seed % 2 else 0.5)
    new = np.arange(1, 40) / 40
    p0, p1 = (
        np.array([IsotonicRegression().fit_transform([*p, s], [*y, label])[-1] for s in new])
        for label in (0, 1)
    )
    fitted = cal.VennAbersCalibrator().fit(p, y)
    assert np.array(fitted.interval(new)) == pytest.approx(np.array([p0, p1]))
    assert fitted.transform(new) == pytest.approx(p1 / (1 - p0 + p1))


def test_venn_abers_has_an_interval_for_each_class():
    logits, y = classes()
    p = softmax(logits, axis=1)
    low, high = cal.VennAbersCalibrator(scale="logit").fit(logits, y).interval(logits[:50] + 0.0)
    alone = cal.VennAbersCalibrator().fit(p[:, 2], y == 2).interval(p[:50, 2])
    assert np.array([low[:, 2], high[:, 2]]) == pytest.approx(np.array(alone), abs=0.05)
    assert (low < high).all()


def test_histogram_gives_each_bins_rate():
    index = (P * 5).astype(int)
    rates = np.bincount(index, Y) / np.bincount(index)
    fitted = cal.HistogramCalibrator(n_bins=5, binning="width").fit(P, Y)
    assert fitted.transform([0.1, 0.2, 0.59, 0.6, 1]) == pytest.approx(rates)


@pytest.mark.parametrize("method", [cal.AutoCalibrator, cal.SplineCalibrator, cal.BBQCalibrator])
def test_flexible_methods_learn_a_bent_curve(method):
    rng = np.random.default_rng(0)
    p = rng.random(500_000)

    def truth(p):
        return 0.05 + 0.9 * (p + 0.07 * np.sin(4 * np.pi * p))

    found = method().fit(p, rng.random(len(p)) < truth(p)).transform(GRID)
    assert np.abs(found - truth(GRID)).mean() < (0.012 if method is cal.BBQCalibrator else 0.01)


def test_the_default_keeps_every_rank():
    p = np.concatenate([[0, 1e-300, 1e-30], P, 1 - 2.0 ** np.array([-40, -52, -53]), [1]])
    for y in (np.resize(Y, len(p)), p < 0.5, p > 0.5, np.zeros(len(p))):
        mended = cal.AutoCalibrator().fit(p, y).transform(np.sort(p))
        assert 0 < mended[0] < mended[-1] < 1
        assert (np.diff(mended) > 0).all()


@pytest.mark.parametrize("n", [30, 300, 30_000])
def test_the_default_barely_harms_a_sound_model(n):
    new = cal.simulate(5_000, rng=99).forecast
    harms = []
    for seed in range(20):
        model = cal.simulate(n, rng=seed)
        mended = cal.AutoCalibrator().fit(model.forecast, model.outcome).transform(new)
        harms.append(np.mean((mended - new) ** 2))
    # Fitting even one free parameter costs about p (1 - p) / n.
    assert np.mean(harms) < np.mean(new * (1 - new)) / n


def test_copies_within_clusters_add_no_confidence():
    p, y, cluster = P[:100], Y[:100], np.arange(100).repeat(20)
    repeated = cal.AutoCalibrator().fit(p.repeat(20), y.repeat(20), cluster=cluster)
    once = cal.AutoCalibrator().fit(p, y)
    assert repeated.transform(GRID) == pytest.approx(once.transform(GRID), abs=0.02)


@pytest.mark.parametrize("spread", [1, 1e-12, 1e12])
def test_table_lookups_equal_plain_searches(spread):
    rng = np.random.default_rng(0)
    knots, values = np.unique(rng.normal(3 * spread, spread, 300)), rng.random(301)
    x = np.concatenate([rng.normal(3 * spread, 2 * spread, 30_000), knots, [-np.inf, np.inf]])
    assert Ramp(knots, values[1:])(x) == pytest.approx(np.interp(x, knots, values[1:]))
    assert (Stairs(knots, values)(x) == values[np.searchsorted(knots, x, side="right")]).all()
