import json
from dataclasses import fields, replace
from xml.etree import ElementTree

import numpy as np
import pytest
import vl_convert

import calibrant as cal
from calibrant.core.result import Result
from calibrant.monitor.status import Delay
from calibrant.stats.judgement import Judgement
from calibrant.views.charts.plot import all_charts, chart_of

CHARTS = all_charts()
HOSTILE = ["</script><b>", "=1+1", "a'b", "a.b[0]"]


def results_in(held):
    if isinstance(held, Result):
        yield held
        held = [getattr(held, field.name) for field in fields(held)]
    if isinstance(held, dict):
        held = list(held.values())
    if isinstance(held, list | tuple):
        for part in held:
            yield from results_in(part)


def texts(spec):
    svg = ElementTree.fromstring(vl_convert.vegalite_to_svg(spec))
    return [text.replace("\u2060", "") for text in svg.itertext()]


def watched(model):
    monitor, halves = cal.Monitor(costs=cal.Costs(fp=1, fn=3)), {"half": model.forecast > 0.5}
    for week in range(3):
        status = monitor.update(model.outcome, model.forecast, period=week, by=halves)
    return replace(status, delays=(Delay("under 1 day", 100, 0.3, 0.4),))


@pytest.fixture(scope="module")
def examples(model, rivals, audit, class_audit, comparison):
    fit = cal.fit(model.outcome, model.forecast)
    aims = {"capacity": 0.1}, {"min_accuracy": 0.8}, {"odds": 2}
    checks = [cal.decide(model.outcome, model.forecast, **aim).check for aim in aims]
    many = cal.simulate_classes(500, 3)
    checks.append(cal.decide(many.outcome, many.forecast, costs=1 - np.eye(3)).check)
    everything = [*checks, fit, class_audit, comparison, cal.ranking(model.outcome, rivals)]
    everything += [watched(model), audit]
    found = {type(result): result for result in results_in(everything)}
    return found | {Result: audit.questions[0], Judgement: audit.slices[0]}


@pytest.fixture(scope="module")
def rendered():
    """The texts of each chart drawn so far. A result and its parts share many."""
    return {}


@pytest.mark.parametrize(
    ("held", "kind"),
    [
        (held, kind)
        for held, charts in CHARTS.items()
        for kind in charts
        if held is not cal.ClassAudit or kind in ("reliability", "cumulative") or "class" in kind
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_every_kind_validates_and_renders(examples, rendered, held, kind, capfd):
    spec = json.dumps(chart_of(examples[held], kind))
    if spec not in rendered:
        rendered[spec] = texts(cal.plot(examples[held], kind).to_dict(validate=True))
    written = rendered[spec]
    assert len(written) > 2
    assert not {"nan", "NaN", "null", "undefined"} & set(written) or kind == "log_loss"
    assert capfd.readouterr().err == ""


def test_every_result_has_a_titled_chart(examples):
    for result in examples.values():
        assert chart_of(result)["title"]["text"][0]


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_saves_to_files(audit, tmp_path, suffix, start):
    path = tmp_path / f"chart.{suffix}"
    cal.plot(audit).save(path)
    assert path.read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("outcomes", "forecasts"),
    [
        ([1, 1], [0.9, 0.7]),
        ([0, 1], [0, 0]),
        ([0, 1], [0, 1]),
        ([1], [0.5]),
        ([0, 1, 0], [1e-30, 1e-30, 1e-30]),
        ([1, 1, 1, 0], [1 - 1e-12, 0.999, 0.9999, 1]),
    ],
)
def test_degenerate_results_give_finite_charts(outcomes, forecasts):
    audit = cal.audit(outcomes, forecasts, by=forecasts, time=outcomes, costs=cal.Costs(fp=1, fn=1))
    comparison = cal.compare(outcomes, {"a": forecasts, "b": forecasts})
    aims = {"capacity": 0.5}, {"min_accuracy": 0.9}, {"odds": 2}
    decisions = [cal.decide(outcomes, forecasts, **aim) for aim in aims]
    lacking = {"split", "near_threshold"} | ({"recalibration"} if len(outcomes) == 1 else set())
    for result in results_in([audit, comparison, decisions]):
        for kind in set(CHARTS.get(type(result), [None])) - lacking:
            assert "nan" not in json.dumps(chart_of(result, kind), allow_nan=False).split('"')


def test_the_diagram_draws_the_curve_and_names_its_band(audit):
    spec = chart_of(audit)
    dots = next(layer for layer in spec["layer"] if "size" in layer["encoding"])["data"]["values"]
    assert [dot["x"] for dot in dots] == pytest.approx(audit.curve.x, rel=1e-5)
    assert [dot["y"] for dot in dots] == pytest.approx(audit.curve.y, rel=1e-5)
    assert "simultaneous confidence" in " ".join(spec["title"]["subtitle"])
    assert "pointwise consistency" in " ".join(chart_of(audit, "isotonic")["title"]["subtitle"])


def test_rare_events_get_logit_axes_with_a_place_for_zero():
    rare = cal.simulate(20_000, base_rate=0.002)
    audit = cal.audit(rare.outcome, rare.forecast)
    assert {"Forecast (logit scale)", "0%", "0.1%"} <= set(texts(cal.plot(audit).to_dict()))
    assert "75%" in texts(cal.plot(audit, axis="probability").to_dict())


def test_many_slices_are_cut_and_counted(model):
    audit = cal.audit(model.outcome, model.forecast, by=[f"s{row % 40}" for row in range(3_000)])
    assert "16 more are not" in " ".join(chart_of(audit, "groups")["title"]["subtitle"])
    assert len(chart_of(audit, "group_curves")["concat"]) == 12


def test_names_stay_text(model):
    audit = cal.audit(model.outcome, model.forecast, by={"a.b": np.resize(HOSTILE, 3_000)})
    chart = cal.plot(audit, "groups")
    assert {f"a.b = {name}" for name in HOSTILE} <= set(texts(chart.to_dict()))
    assert "</script><b>" not in chart.to_html()


def test_mistakes_are_explained(audit):
    bare = cal.audit([0, 1], [0.2, 0.8])
    for arguments, options, message in [
        ((audit, "pie"), {}, "one of reliability, isotonic"),
        (([0.1, 0.2],), {}, "got list. It takes any of Audit, Comparison"),
        ((audit,), {"axis": "log"}, "one of probability, logit"),
        ((audit, "cost"), {"axis": "logit"}, "only to charts of reliability curves"),
        ((bare, "groups"), {}, "--by"),
        ((bare, "timeline"), {}, "--time"),
        ((bare, "cost"), {}, "--cost"),
    ]:
        with pytest.raises(cal.InputError, match=message):
            cal.plot(*arguments, **options)
