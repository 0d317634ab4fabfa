"""One battery: each awkward input, through every entry point, gives what the plain input gives."""

import json
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import calibrant as cal
from calibrant.cli import main
from calibrant.kinds import multiclass
from calibrant.sources import source
from calibrant.sources.files import batches

ROWS = 400
EVENT = cal.simulate(ROWS, confidence=1.6, shift=0.4, base_rate=0.3)
THREE = cal.simulate_classes(ROWS, 3, confidence=1.5, bias=np.array([0.6, 0, -0.4]))
Y, P = EVENT.outcome.astype(bool), EVENT.forecast
K, Q = THREE.outcome, THREE.forecast
WEIGHT = np.random.default_rng(0).integers(500, 3_000, ROWS)
COSTS, MATRIX = cal.Costs(fp=1, fn=3), np.array([[0, 1, 4], [1, 0, 1], [9, 3, 0]])


@dataclass(frozen=True, eq=False)
class Case:
    """Columns of outcomes and of forecasts. `order` finds the plain input's columns among these."""

    outcomes: dict
    forecasts: dict
    order: list
    options: dict = field(default_factory=dict)
    weight: np.ndarray | None = None
    are_named: bool = True

    @property
    def is_binary(self):
        return len(self.order) == 1

    @property
    def y(self):
        frame = pd.DataFrame(self.outcomes)
        return frame if frame.shape[1] > 1 else frame.iloc[:, 0]

    @property
    def p(self):
        frame = pd.DataFrame(self.forecasts)
        values = frame if self.are_named else frame.to_numpy()
        return values if frame.shape[1] > 1 else frame.iloc[:, 0]

    @property
    def keywords(self):
        return self.options | ({} if self.weight is None else {"sample_weight": self.weight})

    @property
    def table(self):
        columns = self.outcomes | self.forecasts | {"day": np.ones(ROWS, int)}
        columns |= {} if self.weight is None else {"w": self.weight}
        return pl.DataFrame({str(name): list(values) for name, values in columns.items()})

    @property
    def names(self):
        lists = (list(map(str, columns)) for columns in (self.outcomes, self.forecasts))
        y_true, y_prob = (names if len(names) > 1 else names[0] for names in lists)
        weight = {} if self.weight is None else {"sample_weight": "w"}
        return {"y_true": y_true, "y_prob": y_prob, **self.options, **weight}

    def words(self, outcomes=True):
        self.table.write_csv("rows.csv")
        if not self.are_named:
            np.save("p.npy", self.p)
        forecasts = ",".join(map(str, self.forecasts)) if self.are_named else "p.npy"
        words = ["rows.csv", "--prob", forecasts]
        if outcomes:
            words += ["--outcome", ",".join(map(str, self.outcomes))]
            words += ["--weight", "w"] * (self.weight is not None)
            for name, value in self.options.items():
                words += [f"--{name}", ",".join(map(str, np.atleast_1d(value)))]
        return words

    def reversed(self):
        """Give new forecasts their columns in another order, if names can tell."""
        if not self.are_named:
            return self
        last = len(self.forecasts) - 1
        options = {k: v[::-1] if k == "classes" else v for k, v in self.options.items()}
        forecasts = dict(reversed(self.forecasts.items()))
        return replace(
            self, forecasts=forecasts, order=[last - i for i in self.order], options=options
        )

    def plain(self, values):
        """Pick the event's column, or put the classes' in the plain order."""
        values = np.asarray(values, float)
        return values if values.ndim == 1 else values[:, self.order].squeeze()


def labelled(*labels):
    return {"y": np.array(labels)[Y.astype(int) if len(labels) == 2 else K]}


def pair(first, second, event):
    return {first: 1 - P, second: P} if event else {first: P, second: 1 - P}


def classes(*names, order=(0, 1, 2)):
    return {name: Q[:, order.index(place)] for place, name in enumerate(names)}, list(order)


def one_hot(labels):
    return dict(pd.get_dummies(labels["y"]).add_prefix("is_").items())


FRAUD, CUP = {"positive": "fraud"}, labelled("home", "draw", "away")
MANY_LABELS = {"y": np.where(Y, "fraud", np.resize(["ok", "refund"], ROWS))}
CASES = {
    "booleans": Case(labelled(False, True), {"p": P}, [0]),
    "-1 and 1": Case(labelled(-1, 1), {"p": P}, [0]),
    "yes and no": Case(labelled("NO", "Yes"), {"p": P}, [0]),
    "a positive label": Case(labelled("ok", "fraud"), {"p": P}, [0], FRAUD),
    "a positive label among three": Case(MANY_LABELS, {"p": P}, [0], FRAUD),
    "None as the other label": Case(labelled("None", "fraud"), {"p": P}, [0], FRAUD),
    "Yes first": Case(labelled("No", "Yes"), pair("Yes", "No", 0), [0]),
    "p_Yes first": Case(labelled("no", "yes"), pair("p_Yes", "p_No", 0), [0]),
    "Yes first, beside 0 and 1": Case(labelled(0, 1), pair("p_Yes", "p_No", 0), [0]),
    "pos first, beside booleans": Case(labelled(False, True), pair("pos", "neg", 0), [0]),
    "1 first": Case(labelled(0, 1), pair(1, 0, 0), [0]),
    "positive first": Case(labelled("ok", "fraud"), pair("p_fraud", "p_ok", 0), [0], FRAUD),
    "positive second": Case(labelled("ok", "fraud"), pair("p_ok", "p_fraud", 1), [1], FRAUD),
    "positive against the rest": Case(MANY_LABELS, pair("fraud", "other", 0), [0], FRAUD),
    "positive sorts first": Case(
        labelled("ok", "fraud"), pair("a", "b", 0), [0], FRAUD, are_named=False
    ),
    "0 is positive": Case(labelled(1, 0), pair("p0", "p1", 0), [0], {"positive": 0}),
    "two classes listed": Case(
        labelled("ok", "fraud"), pair("a", "b", 0), [0], FRAUD | {"classes": ["fraud", "ok"]}
    ),
    "two one-hot columns": Case(one_hot(labelled("No", "Yes")), pair("p_Yes", "p_No", 0), [0]),
    "whole weights": Case(labelled(0, 1), {"p": P}, [0], weight=WEIGHT),
    "tiny weights": Case(labelled(0, 1), {"p": P}, [0], weight=WEIGHT * 1e-9),
    "named classes": Case(CUP, *classes("home", "draw", "away")),
    "names with a prefix": Case(CUP, *classes("P_Away", "P_Home", "P_Draw", order=(1, 2, 0))),
    "one-hot, sorted": Case(one_hot(CUP), *classes("home", "draw", "away")),
    "integer names": Case(labelled(0, 1, 2), *classes(2, 0, 1, order=(1, 2, 0))),
    "column numbers": Case(labelled(0, 1, 2), *classes("cat", "dog", "emu")),
    "classes listed": Case(labelled(*"HDA"), *classes("win", "tie", "loss"), {"classes": [*"HDA"]}),
    "sorted labels": Case(labelled(*"cab"), *classes(*"uvw", order=(2, 0, 1)), are_named=False),
    "labels from 1": Case(labelled(1, 2, 3), *classes(*"uvw"), are_named=False),
    "None as a class": Case(labelled("None", "mild", "bad"), *classes("none", "mild", "bad")),
    "weighted classes": Case(CUP, *classes("home", "draw", "away"), weight=WEIGHT),
}


@pytest.fixture(autouse=True)
def _short_batches_and_quick_fits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(source, "LARGE_ROWS", 100)
    # A fit then tries no slow rivals.
    monkeypatch.setattr(multiclass, "LARGE", 0)
    monkeypatch.setattr(source, "BATCH_ROWS", 1_000)
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 8_000)


def command(*words):
    assert main([*words, "--json", "out.json"]) == 0
    return json.loads(Path("out.json").read_text("utf-8"))


def applied(case):
    assert main(["apply", "policy.json", *case.words(outcomes=False), "-o", "new.csv"]) == 0
    return pl.read_csv("new.csv")


def figures(audit):
    audit = audit if isinstance(audit, dict) else audit.to_dict()
    return [audit["scores"]["brier"], audit["predicted"], audit["observed"]]


def watched(status):
    whole = (status if isinstance(status, dict) else status.to_dict())["tracks"][0]
    return [whole["predicted"], whole["observed"]]


def calibrated(case, table):
    """Take a policy's results, which come in the order that it was fitted in."""
    return case.plain(table.select("^calibrated.*$").to_numpy().squeeze())


def aim(case):
    """Give the plain costs, for classes in the order of this case's columns."""
    places = np.argsort(case.order)
    return COSTS if case.is_binary else cal.ClassCosts(MATRIX[places], actions=[*"rst"])


def aim_words(case):
    if case.is_binary:
        return ["--cost", "fp=1,fn=3"]
    rows = (",".join(map(str, row)) for row in aim(case).matrix)
    return ["--cost", ";".join(rows), "--actions", "r,s,t"]


def platt(case):
    return cal.PlattCalibrator().fit(case.p, case.y, **case.keywords)


def scores(case):
    functions = cal.brier_score, cal.log_loss, cal.auc, cal.ece, cal.smooth_ece
    line = cal.calibration_line(case.y, case.p, **case.keywords)
    return [*(score(case.y, case.p, **case.keywords) for score in functions), line.intercept.value]


def audit_of_values(case):
    return figures(cal.audit(case.y, case.p, **case.keywords))


def audit_of_frames(case):
    frames = case.table, case.table.to_pandas(), case.table.to_arrow(), case.table.lazy()
    return [figures(cal.audit(data=frame, **case.names)) for frame in frames]


def tally(case):
    cal.Tally.of(case.y, case.p, **case.keywords).save("tally.json")
    return figures(cal.audit(cal.Tally.load("tally.json")))


def comparison(case):
    options = {name: value for name, value in case.keywords.items() if name != "classes"}
    found = cal.compare(case.y, {"ours": case.p, "even": case.p * 0 + 0.5}, **options)
    return [(model.scores.brier, model.predicted) for model in found.models]


def calibrator(case):
    fitted = cal.TemperatureCalibrator().fit(case.p, case.y, **case.keywords)
    return [each.plain(fitted.transform(each.p)) for each in (case, case.reversed())]


def saved_policy(case):
    cal.Policy(platt(case)).save("policy.json")
    policy, new = cal.load("policy.json"), case.reversed()
    audit = cal.audit(new.y, new.p, policy=policy, **new.keywords)
    return np.append(new.plain(policy.transform(new.p)), figures(audit))


def shipped_policy(case):
    policy, new = cal.Policy(platt(case), columns=list(map(str, case.forecasts))), case.reversed()
    columns, table = list(map(str, new.forecasts)), new.table
    query = policy.to_sql_query(columns, table="rows")
    found = duckdb.connect().register("rows", table.to_arrow()).sql(query).pl()
    frames = found, cal.apply(policy, table), cal.apply(policy, table, columns=columns)
    return [calibrated(case, frame) for frame in frames]


def fit_with_a_test(case):
    options, new = case.options, case.reversed()
    test = (case if "classes" in options else new).p
    found = cal.fit(case.y, case.p, method="platt", test=(case.y, test), costs=aim(case), **options)
    return np.append(found.policy.decide(new.p) == (case.is_binary or "r"), found.test.gain.value)


def decision(case):
    found = cal.decide(case.y, case.p, costs=aim(case), **case.keywords)
    acted = found.rule.decide(case.reversed().p) == (case.is_binary or "r")
    return np.append(acted, found.check.cost.value)


def monitor(case):
    return watched(cal.Monitor().update(case.y, case.p, period=1, **case.keywords))


def audit_command(case):
    return figures(command("audit", *case.words()))


def streamed_command(case):
    return figures(command("audit", *case.words(), "--stream"))


def fit_command(case):
    command("fit", *case.words(), "--method", "platt", "-o", "policy.json")
    new = case.reversed()
    audit = command("audit", *new.words(), "--policy", "policy.json")
    return np.append(calibrated(case, applied(new)), figures(audit))


def decide_command(case):
    command("decide", *case.words(), *aim_words(case), "-o", "policy.json")
    return applied(case.reversed())["decision"] == (case.is_binary or "r")


def monitor_command(case):
    cal.Policy(platt(case)).save("policy.json")
    words = "monitor", *case.reversed().words(), "--time", "day"
    plain = "monitor", *case.words(), "--time", "day"
    return watched(command(*words, "--policy", "policy.json")) + watched(command(*plain))


ANY_COLUMNS = [scores, audit_of_values, tally, calibrator, saved_policy, fit_with_a_test, decision]
ANY_COLUMNS += [monitor, audit_command, fit_command, decide_command]
NAMED_COLUMNS = [audit_of_frames, shipped_policy, streamed_command, monitor_command]


def entry_points(case):
    compares = case.is_binary and "classes" not in case.options
    return ANY_COLUMNS + NAMED_COLUMNS * case.are_named + [comparison] * compares


@cache
def expected(entry_point, is_binary, is_weighted):
    """Give the answer for zeros and ones, or column numbers, with weights that are not whole."""
    weight = WEIGHT / 1_024 if is_weighted else None
    if is_binary:
        return entry_point(Case(labelled(0, 1), {"p": P}, [0], weight=weight))
    return entry_point(Case(labelled(0, 1, 2), *classes("p0", "p1", "p2"), weight=weight))


@pytest.mark.parametrize(
    ("name", "entry_point"),
    [(name, each) for name, case in CASES.items() for each in entry_points(case)],
)
def test_the_answer_is_that_of_the_plain_input(name, entry_point):
    case = CASES[name]
    wanted = expected(entry_point, case.is_binary, case.weight is not None)
    np.testing.assert_allclose(
        np.asarray(entry_point(case), float), np.asarray(wanted, float), 1e-6
    )


def test_the_plain_answers_are_right():
    assert expected(audit_of_values, True, False) == pytest.approx(
        [np.mean((P - Y) ** 2), P.mean(), Y.mean()]
    )
    brier = ((Q - np.eye(3)[K]) ** 2).sum(axis=1).mean()
    assert expected(audit_of_values, False, False) == pytest.approx(
        [brier, Q.max(axis=1).mean(), np.mean(Q.argmax(axis=1) == K)]
    )
    np.testing.assert_equal(expected(decision, True, False)[:-1], P >= 0.25)


def spoilt(labels, label, rows=slice(0, 30)):
    found = labels["y"].copy()
    found[rows] = label
    return {"y": found}


# With the 255s, four labels would fill four columns.
FOUR = {f"p{i}": column for i, column in enumerate(np.column_stack([Q * 0.99, [0.01] * ROWS]).T)}
REFUSED = {
    "255 among column numbers": (Case(spoilt(labelled(0, 1, 2), 255), FOUR, []), "ignore"),
    "-100 among column numbers": (Case(spoilt(labelled(0, 1, 2), -100), FOUR, []), "ignore"),
    "255 among zeros and ones": (Case(spoilt(labelled(0, 1), 255), {"p": P}, [0]), "ignore"),
    "a third status": (Case(spoilt(labelled(0, 1), 2), {"p": P}, [0]), "> 0"),
    "no event named": (Case(labelled("stay", "churn"), {"p": P}, [0]), "positive"),
    "a misspelt event": (Case(labelled("ok", "fraude"), {"p": P}, [0], FRAUD), "fraude"),
    "names that hold no label": (Case(labelled(*"HDA"), *classes("win", "tie", "loss")), "classes"),
    "a contradicted order": (Case(labelled(*"bca"), *classes("p0", "p1", "p2")), "classes"),
    "a contradicted pair": (
        Case(labelled("ok", "fraud"), pair("p0", "p1", 1), [1], FRAUD),
        "classes",
    ),
    "a reversed pair": (Case(labelled(0, 1), pair("win", "loss", 0), [0]), "classes"),
    "one-hot out of order": (
        Case(one_hot(labelled(*"HDA")), *classes("win", "tie", "loss")),
        "classes",
    ),
    "classes against the names": (
        Case(CUP, *classes("home", "draw", "away"), {"classes": ["away", "draw", "home"]}),
        "classes",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_every_entry_point_refuses_alike(name, capsys):
    case, cure = REFUSED[name]
    y, p, options = case.y, case.p, case.options
    for call in (
        lambda: cal.log_loss(y, p, **options),
        lambda: cal.audit(y, p, **options),
        lambda: cal.audit(data=case.table.lazy(), **case.names),
        lambda: cal.AutoCalibrator().fit(p, y, **options),
        lambda: cal.fit(y, p, **options),
        lambda: cal.decide(y, p, min_accuracy=0.9, **options),
        lambda: cal.Monitor().update(y, p, period=1, **options),
    ):
        with pytest.raises(cal.InputError, match=cure):
            call()
    for line in (
        "audit",
        "audit --stream",
        "fit",
        "decide --min-accuracy 0.9",
        "monitor --time day",
    ):
        assert main([*line.split(), *case.words()]) == 2, line
        assert cure in capsys.readouterr().err, line
