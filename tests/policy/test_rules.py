"""Every rule decides alike in Python, in files, in SQL and in ONNX."""

from dataclasses import replace

import numpy as np
import onnx
import polars as pl
import pytest
import sqlglot

import calibrant as cal
from calibrant.cli import main
from calibrant.policy import rules
from calibrant.sources.files import batches
from tests.policy import policies
from tests.policy.engines import run_onnx
from tests.policy.test_parity import as_columns, assert_agree

SMOOTH, STACK, COLD = (policies.BY_HAND[name].calibrator for name in ("spline", "stack", "cold"))
MATRIX = np.array([[0, 1.1, 4.3], [1.7, 0, 1.2], [9.1, 3.2, 0]])
TIED = rules.Capacity(0.7, 0.4, rules.hash_below(0.4))
POLICIES = {
    "threshold": cal.Policy(SMOOTH, rules.Threshold(0.25)),
    "threshold alone": cal.Policy(rule=rules.Threshold(0.1 * 7)),
    "threshold on logits": cal.Policy(rule=rules.Threshold(0.6), scale="logit"),
    "review": cal.Policy(SMOOTH, rules.Review(0.2, 0.7)),
    "row costs": cal.Policy(SMOOTH, rules.RowCosts(2.0, "loan * 2", tp=-0.5)),
    "stake": cal.Policy(SMOOTH, rules.Stake("loan", 0.5)),
    "matrix": cal.Policy(STACK, rules.CostMatrix(MATRIX, (0, 1, 2))),
    "matrix alone": cal.Policy(rule=rules.CostMatrix(MATRIX, (0, 1, 2))),
    "matrix of two": cal.Policy(SMOOTH, rules.CostMatrix(MATRIX[::2], (0, 1, 2))),
    "abstention": cal.Policy(rule=rules.Abstention(0.7, "score")),
    "no answers": cal.Policy(SMOOTH, rules.Abstention(None)),
    "top label": cal.Policy(STACK, rules.Abstention(0.7, top_label=True)),
    "top logit": cal.Policy(COLD, rules.Abstention(0.4, "logit", top_label=True)),
    "capacity": cal.Policy(SMOOTH, rules.Capacity(0.7, 1.0, "g")),
    "tied capacity": cal.Policy(SMOOTH, TIED, id_column="id"),
}
N = 300
LOANS = 1.1 + np.arange(N) % 7 / 2


def case(name):
    """Give a policy, forecasts whose last is missing, and the decisions as numbers."""
    policy, rng = POLICIES[name], np.random.default_rng(0)
    p = rng.multinomial(10, [0.6, 0.3, 0.1], N) / 10 if policy.has_classes else rng.random(N)
    p = p.round(1)
    inputs = {amount: LOANS * (1 + (amount == "fn")) for amount in policy.amounts}
    decided = policy.decide(p, **inputs, **({"ids": np.arange(N)} if policy.id_column else {}))
    assert len(set(decided)) > 1 or name == "no answers"
    numbers = [rules.ACTIONS.index(d) if name == "review" else d for d in decided[:-1]]
    p[-1] = np.nan
    return policy, p, inputs, np.array([*numbers, np.nan], float)


def as_number(name, decision):
    if name == "review":
        return f"CASE {decision} WHEN 'pass' THEN 0 WHEN 'review' THEN 1 WHEN 'act' THEN 2 END"
    return decision if name == "stake" else f"CAST({decision} AS INTEGER)"


@pytest.mark.parametrize("name", POLICIES)
def test_sql(name, database):
    (dialect, run), (policy, p, _, expected) = database, case(name)
    columns = as_columns(p.tolist())
    if (name, dialect) == ("tied capacity", "sqlite"):
        with pytest.raises(cal.InputError, match="SQLite has no MD5"):
            policy.to_sql_decision("p0", dialect)
        return
    query = policy.to_sql_query(list(columns), dialect, table="t", keep="id")
    queries = [f"SELECT id, {as_number(name, 'decision')} FROM ({query}) AS scored"]
    if name != "matrix":
        decision = policy.to_sql_decision(list(columns), dialect)
        queries.append(f"SELECT id, {as_number(name, decision)} FROM t")
    for query in queries:
        assert_agree(run(query, columns | {"loan": LOANS.tolist()}), expected)


@pytest.mark.parametrize("dialect", ["spark", "bigquery", "snowflake"])
def test_the_other_dialects_parse(dialect):
    for name in ("review", "row costs", "tied capacity"):
        sqlglot.parse_one(POLICIES[name].to_sql_decision("p", dialect), read=dialect)


@pytest.mark.parametrize("name", POLICIES)
def test_onnx(name, tmp_path):
    policy, p, inputs, expected = case(name)
    path = policy.to_onnx(tmp_path / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    hashes = [int(text, 16) / 16**8 for text in rules.id_hashes(np.arange(N), N, np.arange(N))]
    assert_agree(run_onnx(path, p, "decision", tie_break=hashes, **inputs), expected)


@pytest.fixture
def apply(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 400)

    def run(policy, table, *options):
        pl.DataFrame(table).write_csv("in.csv")
        replace(policy, columns=[name for name in table if name[0] == "p"]).save("p.json")
        assert main(["apply", "p.json", "in.csv", "-o", "out.parquet", *options]) == 0
        return pl.read_parquet("out.parquet")

    return run


@pytest.mark.parametrize("name", POLICIES)
def test_apply(name, apply):
    policy, p, _, expected = case(name)
    table = as_columns(p.tolist()) | {"loan": LOANS, "id": range(N)}
    scored = apply(policy, table)
    assert scored.columns == [*table, *policy.result_names(), "decision"]
    found = scored["decision"]
    found = found.replace_strict(rules.ACTIONS, range(3)) if name == "review" else found
    assert_agree(found.cast(float).to_numpy(), expected)


def test_ties_are_split_across_batches_or_by_id(apply):
    policy, table = cal.Policy(rule=TIED), {"p": [0.7] * N, "key": [f"{i:04}" for i in range(N)]}
    by_place = apply(policy, table)["decision"]
    assert (by_place.sum(), by_place.to_list()) == (0.4 * N, policy.decide(table["p"]).tolist())
    by_id = apply(policy, table, "--id", "key")["decision"]
    assert by_id.to_list() == policy.decide(table["p"], ids=table["key"]).tolist()
    with pytest.raises(cal.InputError, match=r"tied at 0\.7.*--id"):
        policy.to_sql_decision("p")


def test_a_row_without_its_cost_gets_no_decision(apply, capsys):
    scored = apply(POLICIES["row costs"], {"p": [0.9, 0.9], "loan": [None, 5]}, "--name", "new")
    assert (scored["new"].null_count(), scored["new_decision"].to_list()) == (0, [None, True])
    assert "no decision, in 1 row" in capsys.readouterr().err


def test_the_top_2_percent_of_a_stepped_calibrator():
    model = cal.simulate(5_000)
    fit = cal.fit(model.outcome, model.forecast, method="histogram", capacity=0.02)
    calibrated = fit.policy.transform(model.forecast)
    assert (calibrated == calibrated.max()).mean() > 0.025
    assert fit.policy.decide(model.forecast).mean() == 0.02


@pytest.mark.parametrize(
    ("aim", "rule"),
    [
        ("--cost fp=1,fn=3", rules.Threshold(0.25)),
        ("--cost fp=1,fn=loan*2 --by side --time id", rules.RowCosts(1, "loan*2")),
        ("--odds loan --kelly 0.5 --count cases", rules.Stake("loan", 0.5)),
        ("--capacity 2% --id id", rules.Capacity),
        ("--min-accuracy 70% --cluster id", rules.Abstention),
    ],
)
def test_fit_saves_a_rule(aim, rule, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, row = cal.simulate(N * 5, confidence=2), np.arange(N * 5)
    table = {"p": model.forecast.round(2), "y": model.outcome, "id": row, "side": row % 2}
    pl.DataFrame(table | {"loan": LOANS.repeat(5), "cases": 1 + row % 3}).write_csv("in.csv")
    for command in (
        f"fit in.csv --prob p --outcome y {aim} -o p.json --report fit.html --json fit.json",
        "apply p.json in.csv -o out.csv",
        "export p.json --to sql --decision",
        "export p.json --to onnx -o model.onnx",
    ):
        assert main(command.split()) == 0
    assert rule in (saved := cal.load("p.json").rule, type(saved))
    assert pl.read_csv("out.csv").columns[-2:] == ["calibrated", "decision"]


def test_fit_checks_the_rule_on_calibrated_forecasts():
    model, many = cal.simulate(5_000, confidence=3), cal.simulate_classes(600, 3)
    costs = cal.Costs(fp=1, fn=9)
    raw = cal.decide(model.outcome, model.forecast, costs=costs).check.cost
    assert cal.fit(model.outcome, model.forecast, costs=costs).decision.check.cost.high < raw.low
    labels = np.array(["a", "b", "c"])
    fit = cal.fit(labels[many.outcome], many.forecast, classes=labels, costs=MATRIX)
    assert set(fit.policy.decide(many.forecast)) == set(labels)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (cal.Policy, "neither a calibrator nor a rule"),
        (lambda: cal.Policy(SMOOTH, 0.25), "a decision's .rule"),
        (lambda: cal.Policy(SMOOTH).decide([0.5]), "no rule to decide by"),
        (lambda: cal.Policy(STACK, rules.Threshold(0.5)), "one event"),
        (lambda: cal.Policy(SMOOTH, replace(TIED, scale="logit")), "the logit scale"),
        (lambda: cal.Policy(SMOOTH, replace(TIED, hash_below="'")), "the hash"),
        (lambda: cal.Policy(SMOOTH, rules.CostMatrix(MATRIX, (0, 1, 2))), "for each class"),
        (lambda: cal.Policy(rule=rules.Threshold(0.5), scale="score"), "needs probabilities"),
        (lambda: POLICIES["abstention"].transform([3]), "no probabilities"),
        (lambda: POLICIES["threshold"].decide([0.5], ids=[1]), "no use for ids="),
    ],
)
def test_refusals(call, message):
    with pytest.raises(cal.InputError, match=message):
        call()
