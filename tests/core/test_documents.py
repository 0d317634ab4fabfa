"""Records, and the codec that all saved files share."""

from dataclasses import dataclass, field

import pytest

from calibrant.core.arrays import Floats, Ints
from calibrant.core.documents import Codec, UnsoundError


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Shape:
    note: Note | None = field(default=None, kw_only=True, metadata={"optional": True})


@dataclass(frozen=True)
class Circle(Shape):
    radius: float
    colour: str | None = None


CODEC = Codec(tags={"shape": {"circle": Circle}})


@pytest.mark.parametrize(("note", "written"), [(None, {}), (Note("a"), {"note": {"text": "a"}})])
def test_an_optional_field_is_written_only_once_it_is_set(note, written):
    plain = CODEC.encode(Circle(2.0, note=note))
    assert plain == {"shape": "circle", "radius": 2.0, "colour": None} | written
    assert CODEC.decode(Shape | None, plain, "x") == Circle(2.0, note=note)


def test_a_whole_number_may_stand_for_a_float():
    assert repr(CODEC.decode(float | str, 1, "x")) == "1.0"
    assert repr(CODEC.decode(float | int, 1, "x")) == "1"
    assert CODEC.decode(Floats, [[1, 0.5]], "x").tolist() == [[1.0, 0.5]]


@pytest.mark.parametrize(
    ("kind", "plain", "fault"),
    [
        (Floats, [0.5, True], "x must hold finite numbers, but has True"),
        (Floats, [0.5, None], "x must hold finite numbers, but has None"),
        (Floats, [float("inf")], "x must hold finite numbers, but has inf"),
        (Floats, [10**400], "x must hold finite numbers, but has 1000"),
        (Floats, [[[0.5]]], "x must hold finite numbers, but has [0.5]"),
        (Ints, [1, 2.0], "x must hold whole numbers, but has 2.0"),
        (Ints, [2**63], "x must hold whole numbers, but has 9223372036854775808"),
        (dict[str, list[Note]], {"a": [{"text": 1}]}, "x['a'][0].text must be text, but is 1"),
        (tuple[str, int], ["a"], "x must be a list of 2, but is ['a']"),
        (Shape, {"shape": "circle"}, "x lacks the field 'radius'"),
    ],
)
def test_the_damaged_part_is_named(kind, plain, fault):
    with pytest.raises(UnsoundError) as refusal:
        CODEC.decode(kind, plain, "x")
    assert refusal.value.fault.startswith(fault)
