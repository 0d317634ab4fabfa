"""`calibrant.apply` on pandas, polars and Arrow frames. Spark has its own tests."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import calibrant as cal
from calibrant.policy import rules, steps
from calibrant.scoring import apply as eager
from tests.policy import policies, test_groups, test_rules
from tests.policy.test_parity import as_columns, assert_agree

HALF = cal.Policy(
    policies.policy_of(steps.Line(0.5)).calibrator, rules.Threshold(0.25), columns="p"
)
KINDS = {
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "pandas": pd.DataFrame,
    "arrow": pa.table,
}


@pytest.fixture(params=KINDS)
def scored(request):
    """Apply a policy to columns in each kind of frame, and give a polars frame back."""

    def run(policy, table, **options):
        frame = KINDS[request.param](table)
        result = cal.apply(policy, frame, **options)
        assert type(result) is type(frame)
        return result.collect() if request.param == "lazy" else pl.DataFrame(result)

    return run


def test_every_row_is_kept(scored):
    found = scored(HALF, {"^a.`b$": ["x", "y", None], "p": [0.2, None, 1.0]})
    assert found.columns == ["^a.`b$", "p", "calibrated", "decision"]
    assert found.rows() == [("x", 0.2, 0.1, False), ("y", None, None, None), (None, 1, 0.5, True)]


def test_other_columns_and_names(scored):
    found = scored(HALF, {"my pct": [20, 80]}, columns='"my pct" / 100', name="new")
    assert found.select("new", "new_decision").rows() == [(0.1, False), (0.4, True)]


def test_no_rows(scored):
    found = scored(HALF, {"p": np.empty(0)})
    assert found.schema == {"p": pl.Float64, "calibrated": pl.Float64, "decision": pl.Boolean}


@pytest.mark.parametrize("name", test_rules.POLICIES)
def test_every_rule(scored, name):
    policy, p, _, expected = test_rules.case(name)
    columns = as_columns(p.tolist())
    table = columns | {"id": np.arange(len(p)), "loan": test_rules.LOANS}
    found = scored(policy, table, columns=list(columns))["decision"]
    found = found.replace_strict(rules.ACTIONS, [0, 1, 2]) if name == "review" else found
    assert_agree(found.cast(float).to_numpy(), expected)


def test_corrections_by_group(scored):
    policy, p, by, expected = test_groups.case()
    by = by | {"size": np.array(by["size"], float)}
    assert_agree(scored(policy, by | {"p": p})["calibrated"].to_numpy(), expected)


@pytest.mark.parametrize("rows", [[[0.2, 0.3, 0.5], None], [None]])
def test_a_calibrator_and_a_column_of_lists(rows):
    calibrator = cal.TemperatureCalibrator().fit(*policies.training_rows("probability", 3))
    frame = pl.DataFrame({"p": rows}, {"p": pl.List(pl.Float64)})
    found = cal.apply(calibrator, frame, columns="p").drop("p")
    assert found.columns == ["calibrated_0", "calibrated_1", "calibrated_2"]
    assert found.rows() == [row and tuple(calibrator.transform([row])[0]) for row in rows[:-1]] + [
        (None,) * 3
    ]


def test_pandas_keeps_its_index_and_the_input_is_untouched():
    frame = pd.DataFrame({"p": [0.8, None, 0.2], 7: [object(), 1, "a"]}, index=["b", "a", "b"])
    found = cal.apply(HALF, frame)
    pd.testing.assert_frame_equal(found[["p", 7]], frame)
    assert found[found["decision"]]["calibrated"].to_dict() == {"b": 0.4}


def test_ties_are_counted_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(eager, "BATCH_CELLS", 1_000)
    policy = cal.Policy(rule=test_rules.TIED, columns="p")
    frame = pl.DataFrame({"p": np.random.default_rng(0).random(20_000).round(1)})
    expected = frame.with_columns(decision=policy.decide(frame["p"]))
    frame.write_parquet(tmp_path / "in.parquet", row_group_size=333)
    with pl.Config(streaming_chunk_size=100):
        lazy = cal.apply(policy, pl.scan_parquet(tmp_path / "in.parquet"))
        lazy.sink_parquet(tmp_path / "out.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), expected)
    assert_frame_equal(lazy.tail(500).collect(), expected.tail(500))
    assert_frame_equal(cal.apply(policy, frame), expected)


@pytest.mark.parametrize(
    ("policy", "table", "options", "message"),
    [
        (
            HALF,
            {"p": [0.5, 85.0]},
            {},
            r"(?s)The forecast 'p' .* 85 \(.*row \d\).*columns='p / 100'",
        ),
        (HALF, {"pp": [0.5]}, {}, "no column 'p'. Did you mean 'pp'"),
        (HALF, {"p": [0.5], "Decision": [1]}, {}, 'as in name="recalibrated"'),
        (HALF, {"p": ["high"]}, {}, "not a number"),
        (HALF, {"p": [0.5]}, {"name": " "}, "name must be"),
        (HALF, {"p": [0.5]}, {"columns": [0.5]}, "columns must be"),
        (HALF, {"p": [0.5]}, {"columns": "p / max(p)"}, "depends on other rows"),
        (replace(HALF, columns=()), {"p": [0.5]}, {}, "Name it with columns="),
        (cal.PlattCalibrator(), {"p": [0.5]}, {}, "not fitted"),
    ],
)
def test_bad_input(scored, policy, table, options, message):
    with pytest.raises(cal.InputError, match=message) as caught:
        scored(policy, table, **options)
    assert "--" not in str(caught.value)


def test_what_is_not_a_frame():
    with pytest.raises(cal.InputError, match=r"not list\. .* policy\.transform"):
        cal.apply(HALF, [0.5])
