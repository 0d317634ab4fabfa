import shlex

import numpy as np
import pytest

from calibrant.core.result import LeftOut


def suggested(message, option):
    """Give the word that a shell would pass after the last mention of an option."""
    return shlex.split(message.rpartition(option + " ")[2].splitlines()[0])[0]


def test_clear_names_are_chosen_and_announced(read):
    assert read("Predicted Probability,y_true\n0.5,1\n").notices == (
        "Using 'Predicted Probability' as the probability (--prob).",
        "Using 'y_true' as the outcome (--outcome).",
    )


@pytest.mark.parametrize("names", ["score,x", "logit,x", "prob,prob_new", "p,confidence"])
def test_doubtful_names_get_the_command_to_type(refusal, names):
    message = refusal(f"{names},y\n0.5,0.5,1\n", command="compare")
    assert "calibrant compare data.csv --prob COLUMN --outcome y" in message


def test_each_row_left_out_is_counted_once(read):
    content = "a,b,y,n\n.1,.1,1,1\n.2,NA,0,1\n,null,1,1\nNaN,.4,N/A,1\nbad,7,0.5,2\n"
    rows = read(content, forecasts=("a,b",), where="n = 1")
    assert rows.outcome.tolist() == [True]
    assert rows.left_out == (
        LeftOut(1, "excluded by --where"),
        LeftOut(1, "with no outcome"),
        LeftOut(1, "with no forecast in 'a'"),
        LeftOut(1, "with no forecast in 'b'"),
    )


def test_other_gaps_leave_no_row_out(read, with_column):
    rows = read(with_column(1, ""), by=("x",), cluster=("x",), time="x", split="x")
    assert rows.left_out == ()
    assert rows.by["x"].to_list() == [1, None]
    np.testing.assert_equal(rows.cluster["x"].to_list(), [1, np.nan])
    np.testing.assert_equal(rows.extra["split"], [1, np.nan])
    assert np.isnan(rows.time[1])


def test_no_rows_left(refusal):
    assert "'b' is missing in every row" in refusal("a,b,y\n.1,NA,1\n", forecasts=("a,b",))
    assert "1 row with no outcome, 1 row with no forecast" in refusal("prob,y\n.1,\n,1\n")


def test_bare_percentages_show_how_to_divide(read, refusal):
    content = "my score,y\n85,1\n1,0\n"
    message = refusal(content, forecasts=("my score",))
    assert "'85' (line 2)" in message
    assert "--logit" not in message
    (cured,) = read(content, forecasts=(suggested(message, "--prob"),)).forecasts.values()
    assert cured.tolist() == [0.85, 0.01]


def test_values_out_of_range_show_a_where_that_keeps_the_first(read, refusal):
    content = "prob,y,n\n-1,1,1\n0.5,0,2\n0.7,1,3\n"
    message = refusal(content, where="n = 1 OR n = 2")
    assert "--logit prob" in message
    assert read(content, where=suggested(message, "--where")).forecasts["prob"].tolist() == [0.5]


def test_rounding_is_clipped(read):
    rows = read("prob,y\n1.00001,1\n-0.00001,0\n")
    assert rows.forecasts["prob"].tolist() == [1, 0]
    assert rows.notices[-1].startswith("Clipped 2 values")


def test_only_logits_may_be_infinite(read, refusal):
    content = "z,y\ninf,1\n-Inf,0\n"
    rows = read(content, forecasts=("z",), scale="logit")
    assert rows.forecasts["z"].tolist() == [np.inf, -np.inf]
    assert "infinite" in refusal(content, forecasts=("z",), scale="score")


@pytest.mark.parametrize(
    ("event", "other", "positive"),
    [
        ("1,0", "0", None),
        ("+1", "-1", None),
        ("Yes", "NO", None),
        ("TRUE", "false", None),
        ("2", "1", "2"),
        ("Churn", "stay", "churn"),
        ("Fraud", "None", "Fraud"),
    ],
)
def test_outcomes(read, with_column, event, other, positive):
    rows = read(with_column(event, other), outcome="x", positive=positive)
    assert rows.outcome.tolist() == [True, False]


def test_unclear_outcomes_are_listed(refusal, with_column):
    assert "holds 1, 2. Say which is the event" in refusal(with_column(1, 2), outcome="x")
    message = refusal(with_column("churn", "stay"), outcome="x", positive="chrun")
    assert "'chrun' does not occur in --outcome 'x', which holds 'churn', 'stay'" in message


def test_ties_show_the_where_to_type(refusal, with_column):
    message = refusal(with_column(0, 1, 0.5, 0.5), outcome="x")
    assert "in 2 rows" in message
    assert '--where "x != 0.5"' in message


@pytest.mark.parametrize("strays", [["a'b"], ["$(date) `x`"], ["0.5", "0.25"], ["0.5", "tie"]])
def test_the_suggested_where_works(read, refusal, with_column, strays):
    content = with_column(0, 1, *strays)
    where = suggested(refusal(content, outcome="x"), "--where")
    assert read(content, outcome="x", where=where).outcome.tolist() == [False, True]


@pytest.mark.parametrize("labels", [("0", "1"), ("no", "yes")])
def test_swapped_options(refusal, labels):
    content = "p,y\n0.2,{}\n0.9,{}\n".format(*labels)
    assert "Try: --prob p --outcome y" in refusal(content, forecasts=("y",), outcome="p")


def test_weights_and_counts(read, with_column):
    rows = read(with_column(0, "3.0"), weight="x / 2", count="x")
    assert rows.count.tolist() == [3]
    assert rows.left_out == (LeftOut(1, "with a weight or count of 0"),)


@pytest.mark.parametrize(
    ("option", "cell", "message"),
    [
        ("weight", "", "missing in 1 row: empty (line 3)"),
        ("weight", "-1", "negative or infinite"),
        ("weight", "inf", "negative or infinite"),
        ("weight", "0", "0 in every row"),
        ("count", "1.5", "not a whole number"),
    ],
)
def test_bad_weights_and_counts(refusal, with_column, option, cell, message):
    assert message in refusal(with_column(0, cell), **{option: "x"})
