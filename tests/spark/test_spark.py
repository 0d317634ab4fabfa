"""A real cluster gives what the same rows give in memory. Each job takes a second, so each test
asks for several things at once.
"""

import datetime
import os
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import calibrant as cal
from tests.policy import test_groups as groups
from tests.policy import test_parity as parity
from tests.policy import test_rules as rules
from tests.test_docs import ROOT, blocks

pytestmark = [
    pytest.mark.xdist_group("spark"),
    pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas"),
    # PySpark leaves the sockets that carry results to the garbage collector.
    pytest.mark.filterwarnings("ignore:unclosed <socket:ResourceWarning"),
]

N = 3_000
COSTS = cal.Costs(fp=1, fn=3)
CLASSES = ["home", "draw", "away"]
# Any tally splits its cases into other folds than rows do, and words these figures in `answer`.
UNLIKE_IN_A_TALLY = {"tuned", "recalibration", "answer"}


@pytest.fixture(scope="module")
def rows():
    model, many = cal.simulate(N, confidence=1.6), cal.simulate_classes(N, 3)
    row, p = np.arange(N), model.forecast.round(3).clip(0.001, 0.999)
    start = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
    moments = pl.Series([start + datetime.timedelta(hours=i) for i in range(N)])
    return pl.DataFrame(
        {
            "id": row,
            "y": model.outcome,
            "word": np.where(model.outcome, "won", "lost"),
            "p": p,
            "rival": model.truth,
            "coarse": p.round(1),
            "z": np.log(p / (1 - p)),
            "a.b": [None if i < N / 2 else f"r{i % 2}" for i in range(N)],
            "t`k": [None if i % 11 == 0 else i % 2 == 0 for i in range(N)],
            "user": row // 3,
            "weight": row % 4,
            "moment": moments,
            "day": moments.dt.date(),
            "text": [None if i < N / 2 else str(day) for i, day in enumerate(moments.dt.date())],
            "class": np.array(CLASSES)[many.outcome],
            "chances": many.forecast,
            **dict(zip(CLASSES, many.forecast.T, strict=True)),
        }
    )


@pytest.fixture(scope="module")
def frame(spark, rows, tmp_path_factory):
    """The rows in two partitions, with types that only Spark has."""
    from pyspark.ml.functions import array_to_vector
    from pyspark.sql.functions import expr

    folder = tmp_path_factory.mktemp("rows")
    listed = rows.with_columns(pl.col("chances").arr.to_list())
    for place, half in enumerate(listed.iter_slices(N // 2)):
        half.write_parquet(folder / f"{place}.parquet")
    return spark.read.parquet(str(folder)).withColumns(
        {
            "p": expr("CAST(p AS DECIMAL(5, 3))"),
            "user": expr("CAST(`user` AS DECIMAL(38, 0))"),
            "vector": array_to_vector("chances"),
            "tags": expr("map('a', id)"),
        }
    )


def assert_same(found, expected, slack=1e-6, path=""):
    if isinstance(expected, dict):
        for key in expected.keys() - UNLIKE_IN_A_TALLY:
            assert_same(found[key], expected[key], slack, f"{path}.{key}")
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, slack, path)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=slack, abs=1e-9), path
    else:
        assert found == expected, path


def test_two_executor_processes_take_part(spark):
    def parent(batches):
        for _ in batches:
            # Each executor forks its workers from a daemon of its own.
            yield pa.record_batch({"daemon": [os.getppid()]})

    found = spark.range(0, 2, 1, 2).mapInArrow(parent, "daemon long").collect()
    assert len({row.daemon for row in found}) == 2


@pytest.mark.parametrize(
    ("y", "p", "options"),
    [
        ("y", "p", {"by": ["a.b", "t`k"], "time": "moment", "cluster": "user", "costs": COSTS}),
        ("word", "p", {"positive": "won", "time": "day", "sample_weight": "weight"}),
        ("y", "z", {"scale": "logit", "time": "text", "count": "weight"}),
        ("class", CLASSES, {"by": "a.b"}),
        ("class", "chances", {"classes": CLASSES}),
        ("class", "vector", {"classes": CLASSES}),
    ],
)
def test_audit(frame, rows, y, p, options):
    expected = cal.audit(y, p, data=rows.with_columns(vector="chances"), **options)
    # With weights, any tally's intervals and tests differ a little from those of rows.
    slack = 1e-2 if "sample_weight" in options else 1e-6
    assert_same(cal.audit(y, p, data=frame, **options).to_dict(), expected.to_dict(), slack)


def test_compare_and_decide(frame, rows):
    found, expected = (cal.compare("y", ["p", "rival"], data=data) for data in (frame, rows))
    assert_same(found.to_dict()["differences"], expected.to_dict()["differences"])
    found, expected = (cal.decide("y", "coarse", data=d, capacity=0.1) for d in (frame, rows))
    assert found.rule == expected.rule


def test_ranking(frame, rows):
    found, expected = (cal.ranking("y", "z", data=data).to_dict() for data in (frame, rows))
    assert_same(found["auc"], expected["auc"])


def test_fit_and_audit_a_policy(frame, rows):
    options = {"by": "a.b", "cluster": "user"}
    found, expected = (cal.fit("y", "p", data=d, test=d, **options) for d in (frame, rows))
    calibrated = (fit.policy.transform(rows["p"], by=rows[["a.b"]]) for fit in (found, expected))
    np.testing.assert_allclose(*calibrated, atol=0.005)
    found, expected = (cal.audit("y", "p", data=d, policy=expected.policy) for d in (frame, rows))
    assert_same(found.to_dict(), expected.to_dict())


def test_only_a_tally_reaches_the_driver(spark):
    """The forecasts alone are 24 MB, and do not compress. Most partitions are empty."""
    large = spark.range(0, 3_000_000, 1, 2).selectExpr("rand(1) AS p", "id % 2 AS y")
    empty = spark.range(0, 9, 1, 9).where("id > rand() + 9").selectExpr("0.5D AS p", "id AS y")
    tally = cal.Tally.of("y", "p", data=large.union(empty))
    assert tally.n == 3_000_000
    assert cal.audit(tally).scores.brier == pytest.approx(1 / 3, abs=0.002)


def test_bad_input_is_a_plain_error(frame):
    from pyspark.sql.functions import expr

    def spoilt(value):
        return frame.withColumn("p", expr(f"if(id = 2000, {value}, p)"))

    for data, p, message in [
        (spoilt("NULL"), "p", "y_prob is missing"),
        (spoilt("1.5"), "p", "from 0 to 1, but has 1.5"),
        (frame, "rivl", "Did you mean 'rival'"),
        (frame, "tags", "holds map<string,bigint>"),
        (frame.select("y", "p", "p"), "p", "2 columns called 'p'"),
        (frame.limit(0), "p", "no rows"),
    ]:
        with pytest.raises(cal.InputError, match=message):
            cal.audit("y", p, data=data)
    assert cal.Tally.of("y", "p", data=frame.limit(0)).n == 0
    with pytest.raises(cal.InputError, match="no column 'rivl'"):
        cal.apply(rules.POLICIES["review"], frame, columns="rivl")
    with pytest.raises(cal.InputError, match="cannot read a Spark frame"):
        cal.Monitor().update("y", "p", data=frame, period=1)


def test_apply(frame, rows):
    grouped = cal.GroupCalibrator().fit(rows["p"], rows["y"], by=rows[["a.b"]])
    steps = {
        "review": cal.Policy(grouped, rules.POLICIES["review"].rule, columns="NULLIF(p, 0.5)"),
        "many": replace(rules.POLICIES["matrix"], columns="vector"),
        "hashed": cal.Policy(rule=rules.TIED, columns="coarse", id_column="id"),
        "counted": cal.Policy(rule=rules.TIED, columns="coarse"),
    }
    found, expected = frame, rows.with_columns(vector="chances")
    for name, policy in steps.items():
        found, expected = (cal.apply(policy, data, name=name) for data in (found, expected))
    assert found.schema.fields[: len(frame.columns)] == frame.schema.fields
    found = pl.DataFrame(found.drop("vector", "tags").toArrow()).sort("id")
    taken = (data["counted_decision"].sum() for data in (found, expected))
    assert next(taken) == pytest.approx(next(taken), abs=2)
    same = pl.exclude("p", "user", "chances", "vector", "moment", "counted_decision")
    assert_frame_equal(found.select(same), expected.select(same), abs_tol=1e-12)


def run_sql(spark, query, columns):
    table = pa.table({"id": range(len(next(iter(columns.values())))), **columns})
    spark.createDataFrame(table).createOrReplaceTempView("t")
    return np.array(sorted(map(tuple, spark.sql(query).collect())), float)[:, 1:]


@pytest.mark.parametrize("name", ["Auto-probability-2", "Isotonic-logit-2", "stack"])
def test_sql(spark, name):
    policy, forecasts, expected = parity.case(name)
    columns = parity.as_columns(forecasts)
    columns = {name: pa.array(values, pa.float64()) for name, values in columns.items()}
    query = policy.to_sql_query(list(columns), "spark", table="t", keep="id")
    parity.assert_agree(run_sql(spark, query, columns), expected)


def test_sql_of_groups_and_ties(spark):
    policy, p, by, expected = groups.case()
    query = f"SELECT id, {policy.to_sql(dialect='spark')} FROM t"
    parity.assert_agree(run_sql(spark, query, by | {"p": p}), expected)
    policy, p, _, expected = rules.case("tied capacity")
    query = f"SELECT id, {policy.to_sql_decision('p', 'spark')} FROM t"
    parity.assert_agree(run_sql(spark, query, {"p": p}), expected)


def test_the_docs(spark):
    names = {}
    for block in blocks(ROOT / "docs" / "spark.md", "python"):
        exec(compile(block, "spark.md", "exec"), names)
