"""Every export agrees with `transform`, on the engine itself."""

from functools import cache, partial

import numpy as np
import onnx
import pytest

from tests.policy import policies
from tests.policy.engines import run_onnx

POLICIES = {name: partial(policies.BY_HAND.get, name) for name in policies.BY_HAND} | {
    f"{method}-{scale}-{classes}": partial(policies.fitted, method, scale, classes)
    for method in policies.METHODS
    for scale in ("probability", "logit", "score")
    for classes in (2, 3)
    if (method, scale) != ("PriorShift", "score")
}


@cache
def case(name):
    """Give a policy, forecasts for it, and what they must become."""
    policy = POLICIES[name]()
    valid, refused = policies.hard_forecasts(policy), policies.refused_forecasts(policy)
    with np.errstate(over="ignore"):
        expected = np.concatenate([policy.transform(valid), np.full(np.shape(refused), np.nan)])
    return policy, valid.tolist() + refused, expected


def assert_agree(found, expected):
    np.testing.assert_allclose(found.reshape(expected.shape), expected, rtol=0, atol=1e-9)


def as_columns(forecasts):
    rows = np.array(forecasts, object).reshape(len(forecasts), -1)
    return {f"p{i}": column.tolist() for i, column in enumerate(rows.T)}


@pytest.mark.parametrize("name", POLICIES)
def test_sql(name, database):
    (dialect, run), (policy, forecasts, expected) = database, case(name)
    columns = as_columns(forecasts)
    if policy.calibrator.classes:
        query = policy.to_sql_query(list(columns), dialect, table="t", keep="id")
    else:
        query = f"SELECT id, {policy.to_sql('p0', dialect)} FROM t"
    assert_agree(run(query, columns), expected)


@pytest.mark.parametrize("name", ["masked", "each class", "cold"])
def test_one_expression_for_each_class(name, database):
    (dialect, run), (policy, forecasts, expected) = database, case(name)
    columns = as_columns(forecasts)
    each = [policy.to_sql(list(columns), dialect, label=label) for label in policies.CLASSES]
    assert_agree(run(f"SELECT id, {', '.join(each)} FROM t", columns), expected)


@pytest.mark.parametrize("name", ["spline", "nested", "constant"])
def test_a_query_for_two_classes(name, database):
    (dialect, run), (policy, forecasts, expected) = database, case(name)
    query = policy.to_sql_query("p0", dialect, table="t", keep="id")
    assert_agree(run(query, as_columns(forecasts)), expected)


@pytest.mark.parametrize("name", ["spline", "spline of scores"])
def test_two_columns_for_two_classes(name, database):
    (dialect, run), policy = database, policies.BY_HAND[name]
    pairs = [[0.3, 0.7], [0.33, 0.66], [1.0, 0.0], [0.0, 1.0]]
    query = f"SELECT id, {policy.to_sql(['p0', 'p1'], dialect)} FROM t"
    found = run(query, as_columns([*pairs, [None, 1.0]]))
    assert_agree(found, np.r_[policy.transform(pairs)[:, 1], np.nan])


@pytest.mark.parametrize("name", POLICIES)
def test_onnx(name, tmp_path):
    policy, forecasts, expected = case(name)
    path = policy.to_onnx(tmp_path / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    assert_agree(run_onnx(path, forecasts), expected)


@pytest.mark.parametrize("name", ["spline", "stack"])
@pytest.mark.parametrize("rows", [0, 1])
def test_onnx_takes_any_batch(name, rows, tmp_path):
    policy, forecasts, expected = case(name)
    path = policy.to_onnx(tmp_path / "model.onnx")
    assert_agree(run_onnx(path, np.array(forecasts, float)[:rows]), expected[:rows])
    model = onnx.load(path)
    assert (model.ir_version, model.opset_import[0].version) == (8, 17)
