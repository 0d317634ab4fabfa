"""The default calibrator, and its stacking of scalings for many classes."""

import numpy as np

from calibrant.calibrators.averaging import average_curves
from calibrant.calibrators.base import Calibrator
from calibrant.calibrators.folds import make_folds
from calibrant.calibrators.scaling import class_temperature
from calibrant.calibrators.structured import structured_steps
from calibrant.core.arrays import Floats, row_blocks
from calibrant.kinds.binary import Binary
from calibrant.kinds.multiclass import Multiclass
from calibrant.policy.steps import Blend, Chain, Normalise

# Whether each is a full matrix, and its penalty beside the usual one. The loose matrix serves
# models that mix classes up, which the usual penalty is slow to believe.
_SCALINGS = ((False, 1.0), (True, 1.0), (True, 0.05))
# Past this many classes, a curve applied to each makes fitting slow and exported SQL vast.
_MAX_SHARED_CURVE_CLASSES = 30
_MIN_SHARE = 0.01
_TOLERANCE = 1e-5
# Past this many forecasts, one fold tells the candidates apart well enough.
_ONE_FOLD_CELLS = 2_000_000
# With fewer cases than this for each entry, a matrix stays so near its prior that it adds nothing.
_CASES_AN_ENTRY = 0.1


class AutoCalibrator(Calibrator):
    """The default: an average of simple and flexible fixes, "leave it alone" among them.

    Little data or a sound model moves it little; much data lets it follow any rising shape.

    With two classes it averages Bayesian logistic curves, from no change to a Gaussian process on
    the ranks, each with the weight::

        prior * evidence ** 0.7

    The result is strictly increasing, so ranking and AUC survive, and is never 0 or 1.

    With more it stacks no change, a temperature, vector and matrix scaling and, up to 30 classes,
    a curve that all classes share. Their shares minimise the out-of-fold log loss, and the
    predicted class can change.

    Parameters
    ----------
    scale : {"probability", "logit", "score"}, default="probability"
        What the forecasts are. A score is any real number that rises with the probability.

    Attributes
    ----------
    fitted_ : Fitted
        The map as plain steps, which a `Policy` saves and exports.

    See Also
    --------
    calibrant.fit : Fit a calibrator, and measure what it gains on other rows.

    References
    ----------
    Hoeting, Madigan, Raftery and Volinsky (1999). Bayesian model averaging: a tutorial. Statistical
        Science 14.
    Wolpert (1992). Stacked generalization. Neural Networks 5.

    Examples
    --------
    >>> from calibrant import simulate
    >>> model = simulate(20_000, confidence=2)
    >>> AutoCalibrator().fit(model.forecast, model.outcome).transform([0.1, 0.9]).round(2)
    array([0.25, 0.75])
    """

    method = "auto"

    def _fit_binary(self, rows: Binary) -> Chain:
        return average_curves(rows)

    def _fit_multiclass(self, rows: Multiclass) -> Chain:
        return stack_scalings(rows)


def stack_scalings(rows: Multiclass) -> Chain:
    """Stack no change, a temperature, vector and matrix scaling, and a curve (Wolpert 1992)."""
    full = rows.total > _CASES_AN_ENTRY * len(rows.classes) ** 2
    true = rows.forecast[np.arange(len(rows.outcome)), rows.outcome]
    if rows.forecast.min() == -np.inf < true.min():
        # The scalings would give some probability to a class that was rightly ruled out.
        return class_temperature(rows)
    likelihoods, weights = [], []
    # The saved blend is the same whether or not the rows have a time.
    folds = make_folds(rows, forward=False)
    for train, test in folds.splits[: 1 if rows.forecast.size > _ONE_FOLD_CELLS else None]:
        new, fitted = folds.take(test), _candidates(folds.take(train), full)
        likelihoods.append([_likelihoods(chain, new) for chain in fitted])
        weights.append(np.ones(len(new.outcome)) if new.weight is None else new.weight)
    candidates = _candidates(rows, full)
    shares = np.full(len(candidates), 1 / len(candidates))
    if likelihoods:
        shares = _stacking_weights(np.hstack(likelihoods), np.concatenate(weights))
    kept = np.flatnonzero(shares >= _MIN_SHARE)
    return Chain((Blend(shares[kept] / shares[kept].sum(), tuple(candidates[i] for i in kept)),))


def _candidates(rows: Multiclass, full: bool) -> list[Chain]:
    tempered = class_temperature(rows)
    chains = [rows.unchanged, tempered]
    for is_full, strength in _SCALINGS:
        if full or not is_full:
            steps = structured_steps(tempered, rows, is_full, _TOLERANCE, strength)
            chains.append(tempered.then(*steps))
    if len(rows.classes) <= _MAX_SHARED_CURVE_CLASSES:
        chains += [_with_shared_curve(tempered, rows), _with_shared_curve(chains[-1], rows)]
    return chains


def _with_shared_curve(chain: Chain, rows: Multiclass) -> Chain:
    """Follow a chain with one curve for all classes, for faults that no line in logits mends."""
    size = len(rows.classes)
    p = chain.fill(np.empty(rows.forecast.shape), rows.forecast)
    happened = rows.outcome[:, None] == np.arange(size)
    weight = None if rows.weight is None else rows.weight.repeat(size)
    curve = average_curves(Binary(happened.ravel(), p.ravel(), count=weight))
    return chain.then(*curve.steps, Normalise())


def _likelihoods(chain: Chain, rows: Multiclass) -> Floats:
    """Return the probability that a chain gives to each row's true class."""
    likelihoods = np.empty(len(rows.outcome))
    for block in row_blocks(rows.forecast):
        forecast = rows.forecast[block]
        calibrated = chain.fill(np.empty(forecast.shape), forecast)
        likelihoods[block] = calibrated[np.arange(len(forecast)), rows.outcome[block]]
    return likelihoods


def _stacking_weights(likelihoods: Floats, weight: Floats) -> Floats:
    """Maximise the blend's likelihood by EM, with half an imagined case for each candidate."""
    likelihoods = likelihoods.clip(1e-300)
    shares = np.full(len(likelihoods), 1 / len(likelihoods))
    for _ in range(500):
        responsibility = (
            shares * np.einsum("cn,n", likelihoods, weight / np.einsum("c,cn", shares, likelihoods))
            + 0.5
        )
        shares, before = responsibility / responsibility.sum(), shares
        if np.abs(shares - before).max() < 1e-5:
            break
    return shares
