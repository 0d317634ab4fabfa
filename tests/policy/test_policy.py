"""Policies, and their files."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import calibrant as cal
from calibrant.policy import codec, rules, steps
from tests.policy import policies
from tests.policy.policies import BY_HAND, CLASSES, blend, policy_of, ramp, stairs

# Written by release 0.1.0. Every later release must open them as they are: never rewrite them.
FORMAT_1 = Path(__file__).with_name("format_1.json")
RULES_1 = FORMAT_1.with_name("format_1_rules.json")


def test_format_1_still_opens():
    policy = cal.load(FORMAT_1)
    expected = json.loads(FORMAT_1.with_name("format_1_expected.json").read_text())
    found = policy.transform(expected["forecast"])
    np.testing.assert_allclose(found, expected["calibrated"], rtol=0, atol=1e-12)
    assert (policy.calibrator.classes, policy.columns) == (CLASSES, ("a", "b", "1 - a - b"))
    assert policy.sketch.marks == (7, 4_000_000_000)


@pytest.mark.parametrize("saved", json.loads(RULES_1.read_text()))
def test_format_1_still_corrects_groups_and_decides(saved, tmp_path):
    (tmp_path / "p.json").write_text(json.dumps(saved["policy"]))
    found = cal.load(tmp_path / "p.json").decide(**saved["inputs"])
    assert found.tolist() == pytest.approx(saved["decisions"], abs=1e-12)


def test_every_step_and_rule_has_a_name_and_a_place_in_a_fixture():
    assert set(codec.STEP_NAMES) >= {
        step for step in steps.Step.__subclasses__() if step.__module__.startswith(steps.__name__)
    }
    fixtures = "".join(path.read_text() for path in FORMAT_1.parent.glob("format_*.json"))
    assert [name for name in codec.STEPS if f'"step": "{name}"' not in fixtures] == []
    assert set(codec.RULE_NAMES) == set(rules.Rule.__subclasses__())
    assert [name for name in codec.RULES if f'"rule": "{name}"' not in fixtures] == []


@pytest.mark.parametrize("name", BY_HAND)
def test_saving_is_exact(name, tmp_path):
    policy, forecasts = BY_HAND[name], policies.training_rows("probability", 3)[0]
    forecasts = forecasts if policy.calibrator.classes else forecasts[:, 0]
    loaded = cal.load(policy.save(tmp_path / "a.json"))
    assert (loaded.transform(forecasts) == policy.transform(forecasts)).all()
    assert loaded.save(tmp_path / "b.json").read_bytes() == (tmp_path / "a.json").read_bytes()


def test_a_policy_is_a_copy():
    p, y = policies.training_rows("probability", 2)
    calibrator = cal.PlattCalibrator().fit(p, y)
    policy, before = cal.Policy(calibrator), calibrator.transform(p)
    assert policy.sketch == calibrator.fitted_.sketch
    calibrator.fit(p, 1 - y)
    assert (policy.transform(p) == before).all()


def test_only_a_fitted_calibrator_makes_a_policy():
    with pytest.raises(cal.InputError, match="PlattCalibrator is not fitted"):
        cal.Policy(cal.PlattCalibrator())
    with pytest.raises(cal.InputError, match="got str"):
        cal.Policy("policy.json")


def test_applying_needs_no_scikit_learn(tmp_path):
    (tmp_path / "new.csv").write_text("a,b\n0.2,0.3\n")
    script = (
        "import sys; from calibrant.cli import main; assert main(sys.argv[1:]) == 0; "
        "assert not {'sklearn', 'sqlglot', 'onnx'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", script, "apply", FORMAT_1, tmp_path / "new.csv"]
    subprocess.run(command, check=True, capture_output=True)


def test_reformatting_does_no_harm(tmp_path):
    text = json.dumps(json.loads(FORMAT_1.read_text()), indent=4, sort_keys=True)
    (tmp_path / "p.json").write_text(text.replace("1.0,", "1,"), "utf-8-sig", newline="\r\n")
    cal.load(tmp_path / "p.json")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 3', "newer release.*install a newer one"),
        ('"format_version": 1', '"format_version": "1"', "format_version is '1'"),
        ('"calibrant-policy"', '"other"', "not a Calibrant policy"),
        ('"columns"', '"later": {}, "columns"', "newer release.*unknown field 'later'"),
        ('"columns"', '"rule": {"rule": "coin"}, "columns"', "newer release.*unknown rule 'coin'"),
        ('"sigmoid"', '"os.system"', "unknown step 'os.system'"),
        ('"n": 10', '"n": 11', "checksum does not match.*fit it again"),
        ('"n": 10', '"n": true', r"calibrator\.n must be a whole number"),
        ('"n": 10,', "", "lacks the field 'n'"),
        ('"n": 10', '"n": 10, "n": 10', "same key twice"),
        ('"probability"', '"percent"', "scale must be one of"),
        ('"home"', "[]", r"classes\[0\] must be text"),
        ('"home"', '"3"', "different labels"),
        ('"slope": 0.97', '"slope": NaN', "slope must be a finite number"),
        ('"slope": 0.97', '"slope": 1e999', "slope must be a finite number"),
        ('"knots": [', '"knots": ["0", ', "knots must hold finite numbers"),
        ('"knots": [', '"knots": [[0], ', "rows of one length"),
        ('"knots": [', '"knots": [-9, ', "a value for each"),
    ],
)
def test_an_edited_file(tmp_path, old, new, message):
    assert old in FORMAT_1.read_text()
    (tmp_path / "p.json").write_text(FORMAT_1.read_text().replace(old, new, 1))
    with pytest.raises(cal.InputError, match=message):
        cal.load(tmp_path / "p.json")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cut short"),
        (FORMAT_1.read_bytes()[:900], "cut short or broken at line.*Restore"),
        (b'{"a":' * 100_000, "nested more than 16"),
        (pickle.dumps({}), "is a pickle.*Save the calibrator with Policy"),
        (b"p,y\n0.5,1\n", "not JSON"),
        (b"[1]", "not a Calibrant policy"),
        (b'{"format_version": 1, "verdict": "calibrated"}', "not a Calibrant policy"),
    ],
    ids=["empty", "truncated", "deep", "pickle", "table", "list", "audit"],
)
def test_another_kind_of_file(tmp_path, content, message):
    (tmp_path / "p.json").write_bytes(content)
    with pytest.raises(cal.InputError, match=message):
        cal.load(tmp_path / "p.json")


def test_absent_and_huge_files(tmp_path, monkeypatch):
    with pytest.raises(cal.InputError, match="No such file"):
        cal.load(tmp_path / "absent.json")
    monkeypatch.setattr(codec, "POLICY", replace(codec.POLICY, max_bytes=100))
    with pytest.raises(cal.InputError, match="larger than"):
        cal.load(FORMAT_1)
    with pytest.raises(cal.InputError, match="the limit"):
        BY_HAND["spline"].save(tmp_path / "p.json")


def nested(depth):
    return steps.Chain((nested(depth - 1),) if depth else ())


@pytest.mark.parametrize(
    ("steps", "classes", "message"),
    [
        ([ramp([0, 0], [0, 1])], (), "strictly rising knots"),
        ([ramp([], [])], (), "at least one knot"),
        ([ramp([0, 0.123, 1], [0, 2, 1])], (), "from 0 to 2, not probabilities"),
        ([stairs([1, 0], [0, 0, 0])], (), "rising edges"),
        ([stairs([0], [0])], (), "one more value"),
        ([steps.LogOdds(0.1, 0.1)], (), "not probabilities"),
        ([steps.LogOdds(0.0, 0.1), steps.Sigmoid()], (), "floor"),
        ([steps.Softmax()], (), "a row of classes"),
        ([blend([0.5, 0.6], (), ())], (), "sum to 1"),
        ([blend([-1, 2], (), ())], (), "shares from 0 to 1"),
        ([nested(20)], (), "nested more than 16"),
        ([steps.Sigmoid()], CLASSES, "do not sum to 1"),
        ([steps.Softmax(-1.0)], CLASSES, "sharpness"),
        ([steps.EachClass((steps.Chain(),))], CLASSES, "a chain for each of 3"),
        ([steps.Affine(np.eye(2), np.zeros(3))], CLASSES, "for each of 3"),
        (
            [steps.Logs(), steps.Affine(np.eye(3), np.zeros(3)), steps.Softmax()],
            CLASSES,
            "no number",
        ),
    ],
)
def test_unsound_steps(steps, classes, message):
    with pytest.raises(cal.InputError, match=message):
        policy_of(*steps, classes=classes)
