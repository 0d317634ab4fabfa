"""The search for mispriced groups."""

import numpy as np
import pytest

import calibrant as cal
from calibrant.audits.slicing.groupings import checked_ranges, group_by
from calibrant.data.groups import encode_groups

N = 40_000
RNG = np.random.default_rng(7)
BY = {name: RNG.integers(0, 3, N) for name in "abcd"}
CELL = (BY["a"] == 0) & (BY["c"] == 2)


def audit_of(by=BY, **model):
    found = cal.simulate(N, **model)
    return cal.audit(found.outcome, found.forecast, by=by)


def told(audit):
    return [s.where for s in audit.slices if s.stands_out and not s.explained_by]


def test_a_cell_is_told_once_and_not_through_its_parents():
    audit = audit_of(shift=0.9 * CELL)
    assert told(audit) == [{"a": 0, "c": 2}]
    parents = [s for s in audit.slices if s.where in ({"a": 0}, {"c": 2})]
    assert [(s.verdict, s.explained_by) for s in parents] == [
        ("miscalibrated", "a = 0 and c = 2")
    ] * 2
    assert audit.slices[0].n == CELL.sum()


def test_a_group_is_told_once_and_not_through_its_children():
    assert told(audit_of(shift=0.5 * (BY["b"] == 1))) == [{"b": 1}]


def test_an_error_of_shape_at_depth_three():
    audit = audit_of(confidence=np.where(CELL & (BY["d"] == 1), 2.5, 1))
    assert (audit.slices[0].where, audit.slices[0].faults) == (
        {"a": 0, "c": 2, "d": 1},
        ("too confident",),
    )


def test_errors_that_cancel_in_every_single_column_are_found():
    two = {name: column % 2 for name, column in {"a": np.arange(N), "b": np.arange(N) // 2}.items()}
    audit = audit_of(two, shift=np.where(two["a"] == two["b"], 0.4, -0.4))
    assert len(audit.slices[0].where) == 2
    assert audit.questions[6].status == "fail"


def test_two_separate_cells_are_both_told():
    other = (BY["b"] == 1) & (BY["a"] == 2)
    found = told(audit_of(shift=0.7 * CELL - 0.7 * other))
    assert sorted(map(str, found)) == ["{'a': 0, 'c': 2}", "{'a': 2, 'b': 1}"]


def test_a_cell_is_found_beside_a_fault_of_the_whole():
    audit = audit_of(confidence=1.5, shift=1.2 * CELL)
    assert audit.slices[0].where == {"a": 0, "c": 2}
    assert "a = 0 and c = 2" in repr(audit)


def test_ranges_and_missing_values_take_part():
    age = np.random.default_rng(1).uniform(20, 70, N)
    region = np.array(["n", "s", None])[BY["a"]]
    audit = audit_of({"age": age, "region": region}, shift=0.7 * ((age > 50) & (BY["a"] == 2)))
    where = audit.slices[0].where
    assert where["region"] is None
    assert [float(end) for end in where["age"].split(" to ")] == pytest.approx([50, 70], abs=0.5)


def test_one_code_among_hundreds_is_found():
    store = np.random.default_rng(1).integers(0, 200, N)
    assert audit_of({"store": store}, shift=1.8 * (store == 17)).slices[0].where == {"store": 17}


def test_ids_and_too_many_columns_get_a_clear_answer():
    with pytest.raises(cal.InputError, match="if it is an id"):
        cal.audit([0, 1] * 100, [0.5] * 200, by={"id": [f"c{i}" for i in range(200)]})
    with pytest.raises(cal.InputError, match="at most 20 columns"):
        audit_of({str(i): BY["a"] for i in range(21)})


def test_sound_codes_do_not_fail_with_their_neighbours():
    code = np.random.default_rng(1).integers(0, 100, N)
    audit = audit_of({"x": code}, shift=2.0 * np.isin(code, [40, 42, 44]))
    assert len(audit.slices) == 100
    assert {found.where["x"] for found in audit.slices if found.gap_detected} == {40, 42, 44}


def test_one_value_of_a_measurement_is_found():
    age = np.random.default_rng(1).integers(0, 200, N)
    assert audit_of({"age": age}, shift=1.8 * (age == 17)).slices[0].where == {"age": 17}


@pytest.mark.parametrize(
    ("name", "ranges", "slices", "said"),
    [
        ("age", None, 10, "as a measurement"),
        ("age", [], 100, "as 100 codes"),
        ("age", ["income"], 100, "as 100 codes"),
        ("store", None, 100, "as 100 codes"),
        ("store", ["store"], 10, "as a measurement"),
    ],
)
def test_the_user_can_choose_ranges_and_is_told_the_reading(name, ranges, slices, said):
    listed, *_ = group_by(name, encode_groups(np.arange(N) % 100, name), ranges=ranges)
    assert (len(listed.values), listed.spans is None) == (slices, slices == 100)
    assert said in listed.note


def test_ranges_need_known_columns_of_numbers():
    assert checked_ranges("age", ["age", "sex"]) == ["age"]
    for wrong in (["agee"], True):
        with pytest.raises(cal.InputError, match="those are 'age', 'sex'"):
            checked_ranges(wrong, ["age", "sex"])
    with pytest.raises(cal.InputError, match="holds text, such as 'f'"):
        group_by("sex", encode_groups(["f", "m"], "sex"), ranges=["sex"])
    with pytest.raises(cal.InputError, match="name it in --ranges"):
        group_by("user_id", encode_groups(np.arange(N), "user_id"))
