"""One battery of checks that every calibrator must pass."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit, softmax
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import calibrant as cal


class Halves(cal.GroupCalibrator):
    """Makes its groups from the forecasts, so that it takes the same calls as the others."""

    def fit(self, y_prob, *others, **options):
        return super().fit(y_prob, *others, by=halves(y_prob), **options)

    def transform(self, y_prob):
        return super().transform(y_prob, by=halves(y_prob))


def halves(forecast):
    values = np.asarray(forecast)
    return (values if values.ndim == 1 else values[:, -1]) > 0.5


CALIBRATORS = {
    name.removesuffix("Calibrator"): getattr(cal, name)()
    for name in cal.__all__
    if name.endswith("Calibrator")
} | {
    "centred": cal.IsotonicCalibrator(centred=True),
    "Group": Halves(),
}
RISING = ["Auto", "Platt", "Temperature", "Beta", "Spline", "Isotonic", "centred", "VennAbers"]
GRID = np.linspace(0, 1, 101)


@pytest.fixture(params=CALIBRATORS)
def calibrator(request):
    needs_classes = "classes" in request.node.name.replace("two_classes", "")
    if request.param == "Group" and needs_classes:
        pytest.skip("groups need two classes; their own tests show the refusal")
    return clone(CALIBRATORS[request.param])


def two_classes(n=1_000, rng=0):
    model = cal.simulate(n, confidence=2, rng=rng)
    return model.forecast, model.outcome.astype(int)


def many_classes(n=600, rng=0, size=4):
    generator = np.random.default_rng(rng)
    logits = generator.normal(0, 1.5, (n, size))
    return softmax(2 * logits, axis=1), (logits + generator.gumbel(size=logits.shape)).argmax(
        axis=1
    )


@pytest.fixture(params=[two_classes, many_classes])
def draw(request):
    return request.param


def fitted(calibrator, p, y, *weights, **options):
    return clone(calibrator).fit(p, y, *weights, **options)


@pytest.mark.parametrize("scale", ["probability", "logit", "score"])
def test_it_mends_an_overconfident_model_on_new_rows(calibrator, draw, scale):
    if isinstance(calibrator, cal.PriorShiftCalibrator):
        pytest.skip("it mends a level, never a slope; its own tests show that")

    def on_scale(p):
        logits = logit(p) if p.ndim == 1 else np.log(p)
        return {"probability": p, "logit": logits, "score": 40 * logits}[scale]

    (p, y), (new, truth) = draw(4_000), draw(8_000, rng=1)
    mended = calibrator.set_params(scale=scale).fit(on_scale(p), y).transform(on_scale(new))
    assert (mended.shape, mended.dtype) == (new.shape, np.float64)
    assert cal.log_loss(truth, mended) < 0.98 * cal.log_loss(truth, new)


def test_clones_and_saved_copies(calibrator, draw, tmp_path):
    p, y = draw()
    result = calibrator.fit(p, y).transform(p)
    with pytest.raises(NotFittedError):
        clone(calibrator).transform(p)
    assert (fitted(calibrator, p, y).transform(p) == result).all()
    cal.Policy(calibrator).save(tmp_path / "policy.json")
    assert (cal.load(tmp_path / "policy.json").transform(p, by=halves(p)) == result).all()


def test_row_order_does_not_matter(calibrator, draw):
    p, y = draw()
    backwards = fitted(calibrator, p[::-1], y[::-1]).transform(p)
    assert backwards == pytest.approx(calibrator.fit(p, y).transform(p), abs=1e-9)


def test_dtype_does_not_matter(calibrator, draw):
    p, y = draw()
    narrow = p.astype(np.float32)
    wide = narrow.astype(np.float64)
    result = fitted(calibrator, narrow, y.astype(np.uint8)).transform(narrow)
    assert result == pytest.approx(calibrator.fit(wide, y).transform(wide), abs=1e-5)


def test_counts_equal_repeated_rows(calibrator, draw):
    p, y = draw()
    weight = np.random.default_rng(0).integers(0, 4, len(y))
    repeated = fitted(calibrator, p.repeat(weight, axis=0), y.repeat(weight)).transform(p)
    assert calibrator.fit(p, y, count=weight).transform(p) == pytest.approx(repeated, abs=1e-7)


@pytest.mark.parametrize("weight", [2.0**-20, 1_000])
def test_sampling_weights_have_no_scale(calibrator, draw, weight):
    p, y = draw()
    even = fitted(calibrator, p, y, np.full(len(y), weight)).transform(p)
    assert even == pytest.approx(calibrator.fit(p, y).transform(p), abs=1e-6)


def test_two_columns_come_back_as_two(calibrator):
    p, y = two_classes()
    pair = np.column_stack([1 - p, p])
    result = fitted(calibrator, pair, y).transform(pair)
    assert result[:, 1] == pytest.approx(calibrator.fit(p, y).transform(p))
    assert result.sum(axis=1) == pytest.approx(1)
    assert calibrator.transform(p[:, None]).shape == (len(p), 1)
    assert calibrator.transform(p[:0]).shape == (0,)


def test_a_constant_forecast(calibrator):
    assert calibrator.fit([0.5] * 4, [0, 1, 0, 1]).transform([0.5]) == pytest.approx(0.5)


def test_separation_stays_off_0_and_1(calibrator):
    result = calibrator.fit([0.1, 0.2, 0.8, 0.9], [0, 0, 1, 1]).transform(GRID)
    assert 0 < result.min() <= result.max() < 1
    assert 1e-3 < result[10] < result[90] < 1 - 1e-3


def test_one_failed_certainty_barely_moves_the_fit(calibrator):
    model = cal.simulate(1_000)
    p, y, middle = model.forecast, model.outcome, GRID[5:-5]
    moved = fitted(calibrator, np.append(p, 0), np.append(y, True)).transform(middle)
    assert np.abs(moved - calibrator.fit(p, y).transform(middle)).mean() < 0.01


def test_rows_of_weight_0_are_absent(calibrator):
    calibrator.set_params(scale="logit")
    kept = fitted(calibrator, [1, 4], [0, 1]).transform([1, 2, 3, 4])
    assert calibrator.fit([1, 2, 3, 4], [0, 1, 0, 1], [1, 0, 0, 1]).transform([1, 2, 3, 4]) == (
        pytest.approx(kept)
    )


def test_absent_classes_keep_their_columns(calibrator):
    p, y = many_classes(500, size=100)
    result = calibrator.fit(p[y < 93], y[y < 93]).transform(p)
    assert result.shape == (500, 100)
    assert result.sum(axis=1) == pytest.approx(1)
    assert result[np.arange(500), y].min() > 0


def test_masked_classes(calibrator):
    logits = np.array([[4, 0, -np.inf]] * 4 + [[0, -np.inf, 1]] * 4)
    result = calibrator.set_params(scale="logit").fit(logits, [0, 0, 0, 1, 2, 2, 0, 1])
    assert result.transform(logits).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("p", "y", "weight", "message"),
    [
        ([0, 1, 1], [0.2, 0.5, 0.9], None, "swapped"),
        ([0.2, np.nan], [0, 1], None, "missing in row 1"),
        ([20, 80], [0, 1], None, "divide them by 100"),
        ([0.2, 0.8], [0, 1], [1, -1], "not negative"),
        ([0.2, 0.8], [1, 2], None, "Which is the event"),
        ([[0.2, 0.3, 0.1]], [0], None, "sum to 1"),
    ],
)
def test_refusals(calibrator, p, y, weight, message):
    with pytest.raises(cal.InputError, match=message):
        calibrator.fit(p, y, weight)


def test_another_number_of_classes_is_refused(calibrator):
    with pytest.raises(cal.InputError, match="fitted on 4 classes"):
        calibrator.fit(*many_classes()).transform([[0.2, 0.3, 0.5]])


awkward = st.sampled_from([0, 1, 0.5, 5e-324, 1e-200, 1e-17, 1 - 1e-16]) | st.floats(0, 1)


@pytest.mark.parametrize("name", CALIBRATORS)
@pytest.mark.parametrize("scale", ["probability", "logit"])
@given(st.lists(st.tuples(awkward, st.booleans()), min_size=1, max_size=12))
def test_any_small_input_gives_probabilities(name, scale, rows):
    p, y = map(np.array, zip(*rows, strict=True))
    convert = logit if scale == "logit" else np.asarray
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The forecasts point the wrong way")
        calibrator = clone(CALIBRATORS[name]).set_params(scale=scale).fit(convert(p * 1.0), y)
    result = calibrator.transform(convert(GRID))
    assert 0 < result.min() <= result.max() < 1
    if name in RISING:
        assert np.diff(result).min() >= (1e-15 * result.min() if name == "Auto" else -1e-15)
