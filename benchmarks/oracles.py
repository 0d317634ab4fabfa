"""Agreement with peers that are too heavy for the test environment: `make oracles`."""

import calibration as kumar
import numpy as np
import probcal.metrics as probcal
import pytest
import relplot
import torch
from betacal import BetaCalibration
from mapie.metrics.calibration import kuiper_p_value
from mapie.risk_control import BinaryClassificationController
from model_diagnostics import scoring
from netcal.binning import BBQ
from netcal.metrics import ECE, MCE
from probmetrics.calibrators import SMSCalibrator as SMS
from probmetrics.calibrators import SVSCalibrator as SVS
from scipy.special import softmax
from venn_abers import VennAbers

import calibrant as cal


@pytest.fixture(params=[(1.0, 0.0), (1.15, 0.0), (0.7, 0.4)], ids=["sound", "bold", "timid"])
def rows(request):
    model = cal.simulate(3_000, confidence=request.param[0], shift=request.param[1], rng=5)
    return model.outcome.astype(int), model.forecast


def test_ece_and_mce(rows):
    y, p = rows
    assert cal.ece(y, p) == pytest.approx(ECE(15).measure(p, y))
    assert cal.mce(y, p) == pytest.approx(MCE(15).measure(p, y))
    assert cal.ece(y, p, binning="mass") == pytest.approx(probcal.ece(y, p, strategy="mass"))


def test_debiased_error(rows):
    y, p = rows
    binned = kumar.bin(list(zip(p, y, strict=True)), kumar.get_equal_bins(p, num_bins=15))
    assert cal.debiased_ece(y, p) == pytest.approx(kumar.unbiased_l2_ce(binned))


def test_smooth_ece(rows):
    y, p = rows
    assert cal.smooth_ece(y, p) == pytest.approx(relplot.smECE(p, y), abs=1e-3)


@pytest.mark.parametrize(
    ("rule", "loss"), [("brier", scoring.SquaredError()), ("log_loss", scoring.LogLoss())]
)
def test_isotonic_decomposition(rows, rule, loss):
    theirs = scoring.decompose(*rows, scoring_function=loss).row(0, named=True)
    ours = cal.decompose(*rows, rule=rule)
    assert ours.reliability == pytest.approx(theirs["miscalibration"])
    assert ours.resolution == pytest.approx(theirs["discrimination"])
    assert ours.uncertainty == pytest.approx(theirs["uncertainty"])


def test_kuiper(rows):
    assert cal.calibration_test(*rows).pvalue == pytest.approx(kuiper_p_value(*rows), abs=2e-3)


def test_spiegelhalter_and_hosmer_lemeshow(rows):
    ours, theirs = (
        cal.calibration_test(*rows, method="spiegelhalter"),
        probcal.spiegelhalter_z(*rows),
    )
    assert ours.statistic == pytest.approx(theirs.z)
    assert ours.pvalue == pytest.approx(theirs.p_value, abs=1e-3)
    ours = cal.calibration_test(*rows, method="hosmer_lemeshow")
    theirs = probcal.hosmer_lemeshow(*rows)
    assert (ours.statistic, ours.pvalue) == pytest.approx((theirs.statistic, theirs.p_value))


def test_slope_and_intercept(rows):
    line = cal.calibration_line(*rows)
    assert line.slope.value == pytest.approx(probcal.calibration_slope(*rows), abs=1e-6)
    assert line.intercept.value == pytest.approx(probcal.calibration_intercept(*rows), abs=1e-6)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_real_tensors(rows, dtype):
    y, p = rows
    tensor = torch.tensor(p, dtype=dtype, requires_grad=True)
    expected = np.mean((tensor.detach().double().numpy() - y) ** 2)
    assert cal.brier_score(torch.tensor(y), tensor) == pytest.approx(expected)
    assert cal.audit(torch.tensor(y), tensor).scores.brier == pytest.approx(expected)


GRID = np.linspace(0.01, 0.99, 99)


def test_beta(rows):
    y, p = rows
    theirs = BetaCalibration().fit(p, y).predict(GRID)
    assert cal.BetaCalibrator().fit(p, y).transform(GRID) == pytest.approx(theirs, abs=1e-3)


def test_venn_abers(rows):
    y, p = rows
    theirs = VennAbers()
    theirs.fit(np.column_stack([1 - p, p]), y)
    merged, bounds = theirs.predict_proba(np.column_stack([1 - GRID, GRID]))
    ours = cal.VennAbersCalibrator().fit(p, y)
    assert ours.transform(GRID) == pytest.approx(merged[:, 1])
    assert np.column_stack(ours.interval(GRID)) == pytest.approx(bounds)


def test_bbq_is_near_netcals(rows):
    """netcal has equal-width bins and BIC in place of the paper's quantiles and evidence."""
    y, p = rows
    theirs = BBQ().fit(p, y).transform(p)
    ours = cal.BBQCalibrator().fit(p, y).transform(p)
    assert np.abs(ours - theirs).mean() < 0.04


@pytest.mark.parametrize(
    ("ours", "theirs"), [(cal.VectorCalibrator, SVS), (cal.MatrixCalibrator, SMS)]
)
def test_structured_scaling(ours, theirs):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 1.5, (1_000, 6))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    p = softmax(1.7 * logits + np.linspace(0, 1, 6), axis=1)
    expected = theirs(print_init_info=False).fit(p, y).predict_proba(p)
    assert ours().fit(p, y).transform(p) == pytest.approx(expected, abs=2e-3)


def answered_by_mapie(y, p, target):
    """Control the precision of "this answer is right", and take its most generous valid cut-off."""
    controller = BinaryClassificationController(
        lambda x: np.column_stack([1 - x, x]), "precision", target, confidence_level=0.95
    )
    valid = controller.calibrate(p, y).valid_predict_params
    return np.mean(p >= valid.min()) if len(valid) else 0.0


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("confidence", [1, 8], ids=["sound", "saturated"])
@pytest.mark.parametrize("target", [0.9, 0.95])
@pytest.mark.parametrize("rows", [300, 1_000, 10_000])
def test_abstention_answers_at_least_as_many_as_mapie(rows, target, confidence):
    for seed in range(10):
        model = cal.simulate(rows, base_rate=0.8, confidence=confidence, rng=seed)
        y, p = model.outcome.astype(int), model.forecast
        ours = cal.decide(y, p, min_accuracy=target).check.answered
        assert ours >= answered_by_mapie(y, p, target)
