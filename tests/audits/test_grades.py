"""The grade, the tolerance and the advice, on inputs that once misled."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit, softmax

import calibrant as cal
from calibrant.cli import main

COSTS = cal.Costs(fp=1, fn=3)


def outcomes(truth, seed=1):
    return np.random.default_rng(seed).random(len(truth)) < truth


def forecasts(n, centre=0.0, spread=1.5):
    return expit(np.random.default_rng(0).normal(centre, spread, n))


def words(result):
    findings = (getattr(finding, "text", finding) for finding in result.findings)
    return " ".join([result.headline, result.summary, *findings, result.next_step])


@pytest.fixture
def run(tmp_path, capsys):
    def run(command, options, **columns):
        pl.DataFrame(columns).write_csv(tmp_path / "rows.csv")
        code = main([command, str(tmp_path / "rows.csv"), "--outcome", "y", *options.split()])
        return code, " ".join(" ".join(capsys.readouterr()).split())

    return run


def test_the_gap_is_the_root_of_twice_the_excess_log_loss():
    p, truth, cases = np.array([0.02, 0.5, 0.9]), np.array([0.04, 0.5, 0.85]), 10**8
    audit = cal.audit(
        [1, 1, 1, 0, 0, 0], [*p, *p], count=np.round(cases * np.append(truth, 1 - truth))
    )
    excess = np.mean(truth * np.log(truth / p) + (1 - truth) * np.log((1 - truth) / (1 - p)))
    assert audit.gap.value / audit.tolerance == pytest.approx(np.sqrt(2 * excess) / 0.05, 1e-4)


def test_a_stated_tolerance_bounds_the_plain_mean_gap():
    model = cal.simulate(200_000, confidence=1.3)
    verdicts = [
        cal.audit(model.outcome, model.forecast, tolerance=times * model.true_error).verdict
        for times in (0.85, 1.15)
    ]
    assert verdicts == ["miscalibrated", "calibrated"]


def test_a_tolerance_of_zero_tests_for_any_gap(tmp_path):
    for shift, grade in ((0, "no_fault_found"), (0.05, "miscalibrated")):
        model = cal.simulate(100_000, shift=shift)
        audit = cal.audit(model.outcome, model.forecast, tolerance=0, by=np.arange(100_000) % 2)
        assert (audit.grade, audit.tolerance, audit.rows_needed) == (grade, 0, None)
        assert "nan" not in words(audit)
        cal.report(audit, tmp_path / "report.html")


def test_a_small_sample_says_what_is_ruled_out():
    p = forecasts(1_000)
    audit = cal.audit(outcomes(p), p)
    assert (audit.grade, audit.verdict) == ("no_fault_found", "inconclusive")
    assert f"above {100 * audit.gap.high:.1f} points are ruled out" in audit.headline
    assert audit.rows_needed == pytest.approx(10_000, rel=0.3)


def test_a_tail_is_named_in_the_headline():
    p = np.append(forecasts(8_000), np.full(12_000, 0.999))
    audit = cal.audit(outcomes(np.where(p == 0.999, 0.985, p)), p)
    assert (audit.grade, audit.error.value < 0.02) == ("miscalibrated", True)
    assert "too high for forecasts" in audit.headline
    assert "99.90%" in audit.findings[0].text


@pytest.mark.parametrize("obligors", [10_000, 100_000])
@pytest.mark.parametrize("others", [1, 1.5])
def test_the_best_rating_grade_fails_and_is_a_finding(obligors, others):
    pd = np.array([10 / obligors, 0.003, 0.006, 0.012, 0.03, 0.08, 0.2])
    size = np.array([obligors, *[10_000] * 6])
    defaults = np.round(pd * size * [5, *[others] * 6])
    grade, count = [*"ABCDEFG"] * 2, np.append(defaults, size - defaults)
    audit = cal.audit(np.arange(14) < 7, [*pd, *pd], by={"grade": grade}, count=count)
    assert {found.value: found.verdict for found in audit.slices}["A"] == "miscalibrated"
    assert any("grade = A" in finding.text for finding in audit.findings)


def test_failing_groups_leave_nothing_green(run):
    group, p = np.arange(180_000) % 18, forecasts(180_000)
    y = outcomes(expit(logit(p) + 0.3 * (-1) ** group))
    audit = cal.audit(y, p, by={"store": group})
    assert (audit.grade, audit.verdict) == ("miscalibrated", "calibrated")
    assert "fail in 18 groups" in audit.headline
    assert "calibrant fit --by store" in audit.next_step
    assert 'class="badge"><span class="status miscalibrated' in "".join(
        audit._repr_html_().split("\n")
    )


def test_groups_that_share_the_whole_s_fault_need_one_fix():
    model = cal.simulate(40_000, shift=0.5)
    audit = cal.audit(model.outcome, model.forecast, by=np.arange(40_000) % 4)
    assert {found.grade for found in audit.slices} == {"miscalibrated"}
    assert audit.next_step == "Recalibrate on held-out rows (calibrant fit)."


@pytest.mark.parametrize(
    ("weeks", "step"), [([7], "Do not"), ([11], "Do not"), ([9, 10, 11], "Recalibrate on recent")]
)
def test_only_a_lasting_change_calls_for_a_fix(weeks, step):
    week, p = np.arange(36_000) // 3_000, forecasts(36_000)
    audit = cal.audit(outcomes(expit(logit(p) + 0.7 * np.isin(week, weeks))), p, time=week)
    assert (audit.grade, audit.next_step[: len(step)]) == ("miscalibrated", step)


def test_slices_are_judged_on_all_classes_in_memory_and_tallied(tmp_path):
    rng = np.random.default_rng(0)
    group, p = np.arange(40_000) % 2, softmax(rng.normal(0, 1.5, (40_000, 4)), axis=1)
    # Two classes trade their chances where neither is the top label, and the groups cancel.
    moved = 0.9 * p[:, :2].min(axis=1) * (p.argmax(axis=1) > 1) * (-1) ** group
    truth = p + moved[:, None] * [-1, 1, 0, 0]
    y = (truth.cumsum(axis=1)[:, :-1] < rng.random((40_000, 1))).sum(axis=1)
    parts = (cal.Tally.of(y[i::3], p[i::3], by=group[i::3]) for i in range(3))
    exact, tallied = (
        cal.audit(y, p, by=group),
        cal.audit(cal.Tally.load(sum(parts).save(tmp_path / "t.json"))),
    )
    assert (exact.verdict, exact.grade) == ("calibrated", "miscalibrated")
    for ours, theirs in zip(exact.slices, tallied.slices, strict=True):
        assert (ours.gap.high < ours.tolerance, ours.faults) == (True, ("off for some classes",))
        assert ours.classes.label in (0, 1)
        assert theirs.classes.gap.value == pytest.approx(ours.classes.gap.value)
        own = (y == ours.classes.label)[group == int(ours.value)]
        assert ours.classes.observed == pytest.approx(own.mean())


def test_an_older_tally_cannot_clear_the_slices_of_many_classes(tmp_path):
    from calibrant.core.documents import digest

    model = cal.simulate_classes(60_000, 3)
    tally = cal.Tally.of(model.outcome, model.forecast, by=np.arange(60_000) % 2)
    saved = json.loads(tally.save(tmp_path / "t.json").read_text())
    del saved["sums"]["layers"]["groups"]["class_sums"]
    saved |= {"format_version": 1, "checksum": digest(json.dumps(saved["sums"]))}
    (tmp_path / "t.json").write_text(json.dumps(saved))
    assert cal.audit(tally).grade == "calibrated"
    assert cal.audit(cal.Tally.load(tmp_path / "t.json") + tally).grade == "no_fault_found"


def test_one_cluster_cannot_be_judged():
    p = forecasts(5_000)
    given = {"y_true": outcomes(p), "y_prob": p, "cluster": np.full(5_000, 2024)}
    for result in (cal.audit(**given), cal.decide(**given, costs=COSTS)):
        assert result.grade == "in_doubt"
        assert "more clusters" in result.next_step
    assert "one cluster cannot be judged" in cal.audit(**given).headline


def test_a_rule_that_does_not_pay_sets_the_next_step(data):
    games = pl.read_csv(data / "nfl_elo.csv", infer_schema_length=None).filter(
        pl.col("result1") != 0.5
    )
    given = {
        "y_true": "result1",
        "y_prob": "elo_prob1",
        "data": games,
        "costs": cal.Costs(fp=1, fn=20),
    }
    audit = cal.audit(**given)
    assert audit.grade == "calibrated"
    assert audit.next_step == cal.decide(**given).next_step
    assert audit.next_step.startswith("Do without the model")
    assert audit.next_step in cal.fit(**given).next_step


def test_quantiles_that_are_too_wide_are_too_timid(data):
    rows = pl.read_csv(data / "covid_quantiles.csv", null_values="NA").filter(
        model="EuroCOVIDhub-ensemble", target_type="Deaths"
    )
    below, cluster = rows["observed"] <= rows["predicted"], rows["location", "target_end_date"]
    assert cal.audit(below, rows["quantile_level"], cluster=cluster).faults == ("too timid",)


def test_repeated_forecasts_are_in_doubt_in_every_command(data):
    rows = pl.read_csv(data / "nfl_playoffs.csv", infer_schema_length=None)
    given = {"y_true": "make_playoffs_outcome", "y_prob": "make_playoffs", "data": rows}
    audit, fit = cal.audit(**given), cal.fit(**given)
    for result in (audit, fit, cal.decide(**given, costs=COSTS)):
        assert result.grade == "in_doubt"
        assert "--cluster season,team" in result.next_step
    assert (audit.verdict, fit.conclusion) == ("inconclusive", "unproven")
    assert audit.error == cal.calibration_error(
        rows["make_playoffs_outcome"], rows["make_playoffs"]
    )
    assert cal.audit(**given, cluster=["season", "team"]).grade == "no_fault_found"
    assert cal.audit(**given, independent=True).grade == "gap_found"


def test_a_claim_that_survives_duplicates_stands():
    model = cal.simulate(3_000, confidence=2)
    audit = cal.audit(model.outcome.repeat(5), model.forecast.repeat(5))
    assert (audit.grade, audit.doubts[0].kind) == ("miscalibrated", "duplicated rows")


def test_duplicates_do_not_decide_a_comparison():
    p, noise = forecasts(600), np.random.default_rng(5).normal(0, 0.3, (2, 600))
    models = {name: expit(logit(p) + own).repeat(30) for name, own in zip("ab", noise, strict=True)}
    y = outcomes(p).repeat(30)
    options = {}, {"cluster": np.arange(18_000) // 30}, {"independent": True}
    found = (cal.compare(y, models, **own).differences[0].brier for own in options)
    noticed, declared, trusted = (brier.high - brier.low for brier in found)
    assert noticed == pytest.approx(declared, rel=0.1)
    assert trusted < noticed / 4


def test_no_claim_is_made_about_a_threshold_beyond_the_outcomes():
    p = forecasts(60_000, -2, 1)
    y, p = outcomes(p)[p < 0.15], p[p < 0.15]
    audit, decision = cal.audit(y, p, costs=COSTS), cal.decide(y, p, costs=COSTS)
    assert "to 15.0%" in audit.headline
    for result, check in ((audit, audit.decision), (decision, decision.check)):
        assert check.pays is None
        assert "both sides of the threshold" in result.next_step
        assert "Do without" not in words(result)


def test_outcomes_that_were_filled_in_are_in_doubt_and_are_not_learnt():
    p = forecasts(10_000, -1)
    y = outcomes(p) & (p >= 0.25)
    audit, fit = cal.audit(y, p, by=np.arange(10_000) % 2), cal.fit(y, p)
    assert {audit.grade, fit.grade, *(found.grade for found in audit.slices)} == {"in_doubt"}
    assert "below 0.25 there are no events" in audit.findings[0].text
    assert "fail" not in [question.status for question in audit.questions]
    assert (fit.conclusion, fit.is_withheld) == ("unproven", True)
    assert fit.policy.transform([0.15]) == pytest.approx(0.15)


def test_a_large_proven_gain_helps_whatever_the_tolerance():
    model = cal.simulate(20_000, confidence=2)
    fit = cal.fit(model.outcome, model.forecast, tolerance=0.2)
    assert (fit.grade, fit.conclusion) == ("calibrated", "helps")


@pytest.mark.parametrize("method", ["auto", "platt"])
def test_a_fix_that_harms_is_left_out_of_the_policy(method):
    off, sound = cal.simulate(20_000, shift=0.4), cal.simulate(20_000, rng=1)
    test = sound.outcome, sound.forecast
    fit = cal.fit(off.outcome, off.forecast, test=test, costs=COSTS, method=method)
    assert (fit.conclusion, fit.next_step[:10]) == ("harms", "Do not use")
    assert fit.policy.transform([0.2, 0.7]) == pytest.approx([0.2, 0.7])
    assert fit.policy.decide([0.24, 0.26]).tolist() == [False, True]


def test_near_certain_forecasts_get_a_fix_as_a_precaution():
    p = np.append(forecasts(200), np.zeros(100))
    audit, fit = cal.audit(outcomes(p), p), cal.fit(outcomes(p), p)
    assert (audit.grade, fit.conclusion) == ("no_fault_found", "unproven")
    assert (audit.next_step[:11], fit.next_step[:14]) == ("Recalibrate", "Use the policy")


@pytest.mark.parametrize(
    ("n", "shift", "codes"),
    [(30_000, 0, [0, 0, 0]), (500, 0, [3, 0, 0]), (30_000, 0.12, [3, 1, 0]), (5_000, 1, [1, 1, 1])],
)
def test_gates(run, n, shift, codes):
    p = forecasts(n)
    rows = {"p": p, "y": outcomes(expit(logit(p) + shift))}
    gates = "--check", "--fail-on gap", "--fail-on miscalibrated"
    assert [run("audit", f"--prob p {gate}", **rows)[0] for gate in gates] == codes


@pytest.mark.parametrize("stream", ["", "--stream"])
def test_a_model_that_is_surely_worse_than_the_baseline_fails(run, stream):
    p = forecasts(5_000)
    rows = {"y": outcomes(p), "Old": expit(logit(p) * 0.7), "new": p, "flat": np.full(5_000, 0.5)}
    skill = 1 - cal.brier_score(rows["y"], p) / cal.brier_score(rows["y"], rows["Old"])
    code, text = run("compare", f"--prob new --baseline old --check {stream}", **rows)
    assert (code, f"Better than Old: new (skill {skill:.1%})" in text) == (0, True)
    code, text = run("compare", f"--prob new,flat,Old --baseline Old --check {stream}", **rows)
    assert (code, "Worse than Old: flat" in text) == (1, True)
    assert run("compare", "--prob new,flat --check", **rows)[0] == 2
    found = cal.compare("y", ["flat"], data=rows, baseline="Old")
    assert (found.baseline, found.worse) == ("Old", ("flat",))


def test_the_confidence_level_reaches_every_interval_and_word(run, tmp_path):
    model = cal.simulate(3_000, confidence=1.5)
    y, p = model.outcome, model.forecast

    def widths(level):
        audit = cal.audit(y, p, costs=COSTS, by=np.arange(3_000) % 2, confidence=level)
        fit, decision = (
            cal.fit(y, p, confidence=level),
            cal.decide(y, p, capacity=0.1, confidence=level),
        )
        pair = cal.compare(y, {"a": p, "b": model.truth}, confidence=level)
        found = [audit.gap, audit.error, audit.slope, audit.scores.skill, audit.slices[0].gap]
        found += [audit.decision.cost, audit.decision.near.gap, fit.gain, decision.check.precision]
        found += [pair.differences[0].brier, cal.ranking(y, {"a": p}, confidence=level).auc["a"]]
        found += [cal.calibration_line(y, p, confidence=level).intercept, audit.curve]
        found += [*audit.curves.values(), cal.calibration_error(y, p, confidence=level)]
        return np.array([np.mean(each.high - each.low) for each in found])

    assert (widths(0.9) < widths(0.99)).all()
    for command in (
        "audit --cost fp=1,fn=3 -o",
        "fit --report",
        "decide --min-accuracy 0.8 --report",
    ):
        name, options = command.split(" ", 1)
        _, text = run(name, f"--prob p --confidence 99% {options} {tmp_path / 'r.html'}", y=y, p=p)
        page = (tmp_path / "r.html").read_text()
        assert "99% " in text
        assert not any(f"95% {word}" in page + text for word in ("interval", "confidence", "simul"))
    assert "--confidence must be" in run("audit", "--prob p --confidence 95", y=y, p=p)[1]


def test_forecasts_that_knew_the_outcomes_are_not_cleared():
    y = outcomes(forecasts(20_000))
    assert cal.audit(y, np.where(y, 0.9999, 0.0001)).grade == "in_doubt"
    timid = cal.audit(y, np.where(y, 0.8, 0.2))
    assert (timid.grade, timid.next_step[:26]) == ("miscalibrated", "First check that the model")


def test_training_rows_that_flatter_are_noticed(run):
    p, is_test = forecasts(10_000), np.arange(10_000) % 5 == 0
    y, split = outcomes(p), np.where(is_test, "test", "train")
    seen = np.where(is_test, p, expit(logit(p) + 2 * y - 1))
    _, text = run("audit", "--prob p", y=y, p=seen, split=split)
    assert (text[:8], """--where "split = 'test'\"""" in text) == ("IN DOUBT", True)
    assert not cal.audit("y", "p", data={"y": y, "p": p, "split": split}).doubts


@pytest.mark.parametrize("strays", [1, 40])
def test_a_few_events_among_unobserved_outcomes_change_nothing(strays):
    p = forecasts(20_000, -1)
    y = outcomes(p)
    y[np.flatnonzero(y & (p < 0.25))[strays:]] = False
    assert cal.audit(y, p).grade == "in_doubt"
    assert "in doubt" in cal.decide(y, p, costs=cal.Costs(fp=1, fn=9)).headline


def test_few_prompts_with_many_answers_are_in_doubt():
    prompt, p = np.arange(2_400) // 60, forecasts(40)
    truth = np.random.default_rng(0).beta(5 * p, 5 * (1 - p))
    audit = cal.audit(
        "y", "p", data={"y": outcomes(truth[prompt]), "p": p[prompt], "prompt_id": prompt}
    )
    assert (audit.grade, "--cluster prompt_id" in audit.next_step) == ("in_doubt", True)


@pytest.mark.parametrize(("is_off", "conclusion"), [(np.less, "harms"), (np.greater, "helps")])
def test_a_fix_for_a_gap_that_has_changed_is_not_advised(is_off, conclusion):
    month, p = np.arange(48_000) // 4_000, forecasts(48_000)
    fit = cal.fit(outcomes(expit(logit(p) + 0.7 * is_off(month, 7.5))), p, time=month)
    assert (fit.conclusion, fit.is_withheld) == (conclusion, conclusion == "harms")
    assert fit.next_step.startswith("See when the gap changed")
    steady = cal.fit(outcomes(expit(logit(p) + 0.7)), p, time=month)
    assert steady.next_step.startswith("Use the policy")


def test_errors_in_the_data_are_asked_about_before_a_fix(run):
    row, p, rare = np.arange(20_000), forecasts(20_000, -1), forecasts(20_000, -4, 1)
    y, seen = outcomes(p), outcomes(rare)
    kept = seen | (row % 20 == 0)
    asked = {
        "recorded where by = 3": (y & (row % 8 != 3), p, {"by": row % 8}),
        "not thinned out": (seen[kept], rare[kept], {}),
        "exactly 50.0% are real": (y, np.where(row % 12, p, 0.5), {}),
    }
    for question, (outcome, forecast, options) in asked.items():
        for result in (
            cal.audit(outcome, forecast, **options),
            cal.fit(outcome, forecast, **options),
        ):
            assert result.next_step.startswith("First check")
            assert question in result.next_step
    late = cal.audit(y & (outcomes((20_000 - row) / 6_000, 2)), p, time=row // 1_000)
    assert "newest outcomes are complete" in late.next_step
    blank = pl.Series(y).scatter(np.flatnonzero(~y & (row % 2 == 0)), None)
    assert "rows have no outcome" in run("audit", "--prob p", y=blank, p=p)[1]
    assert "joined to its own outcome" in cal.audit(y, p[::-1]).next_step


def test_a_group_with_no_complete_row_is_named(run):
    p, group = forecasts(900), np.resize(["eu", "jp", "us"], 900)
    y = pl.Series(outcomes(p)).scatter(np.flatnonzero(group == "jp"), None)
    assert "no complete row: g = 'jp'" in run("audit", "--prob p --by g", y=y, p=p, g=group)[1]


def test_weights_that_leave_few_cases_are_pointed_out():
    p, weight = forecasts(5_000), np.where(np.arange(5_000) < 20, 1_000, 1)
    assert "so uneven" in cal.audit(outcomes(p), p, sample_weight=weight).summary


def test_a_constant_forecast_that_is_off_needs_only_a_fix():
    audit = cal.audit(outcomes(np.full(2_000, 0.5)), np.full(2_000, 0.4))
    assert audit.next_step.startswith("Recalibrate")


def test_one_group_that_differs_does_not_make_the_others_findings():
    group = np.arange(30_000) % 4
    model = cal.simulate(30_000, confidence=1.45, shift=0.7 * (group == 1))
    audit = cal.audit(model.outcome, model.forecast, by=group)
    assert [found.value for found in audit.slices if found.differs] == ["1"]
