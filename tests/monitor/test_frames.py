"""A monitor given a frame keeps what it would keep of the columns, however the rows are cut."""

import numpy as np
import polars as pl
import pytest

import calibrant as cal
from calibrant.monitor import pieces
from calibrant.sources import source as source_module

N = 1_500


@pytest.fixture(autouse=True)
def _short_pieces(monkeypatch):
    monkeypatch.setattr(source_module, "LARGE_ROWS", 100)
    monkeypatch.setattr(pieces, "PIECE_CELLS", 1_000)
    monkeypatch.setattr(pieces, "SHARE_ROWS", 600)


@pytest.fixture(scope="module")
def rows():
    """Sorted, so that most batches lack an outcome, a group, a label or any weight."""
    model, many, row = cal.simulate(N, shift=0.5), cal.simulate_classes(N, 3), np.arange(N)
    order, by_class = np.argsort(model.outcome), np.argsort(many.outcome)
    return pl.DataFrame(
        {
            "y": model.outcome[order],
            "word": np.where(model.outcome[order], "won", np.resize(["lost", "drew"], N)),
            "p": model.forecast[order],
            "class": many.outcome[by_class] + 1,
            "chances": many.forecast[by_class],
            "region": [None if i > 1_400 else f"r{i // 400}" for i in row],
            "store": [None if i < 9 else i % 3 for i in row.tolist()],
            "user": [None if i % 9 == 0 else 2**60 + i % 97 * 4_096 for i in row.tolist()],
            "weight": (row > 450) * (1 + row / 100) ** 3,
            "count": row % 3,
            "known": row > 600,
        }
    )


def kept(y, p, **arguments):
    monitor = cal.Monitor(0.02)
    monitor.update(y, p, period=1, **arguments)
    return monitor.history.slices, monitor.history.periods["1"]


@pytest.mark.parametrize(
    ("y", "p", "names"),
    [
        ("y", "p", {}),
        (None, "p", {"by": ["region"], "cluster": "user"}),
        ("word", "p", {"by": ["region", "store"], "labelled": "known"}),
        ("y", "p", {"by": ["region", "store"], "cluster": "user"}),
        ("y", "p", {"by": ["region"], "sample_weight": "weight", "count": "count"}),
        ("y", "p", {"cluster": ["user", "store"], "sample_weight": "weight", "count": "count"}),
        ("class", "chances", {"by": ["store"], "cluster": "user"}),
    ],
)
def test_frames_agree_with_columns(rows, y, p, names):
    positive = {"positive": "won"} if y == "word" else {}
    columns = {key: rows[name] for key, name in names.items()}
    slices, expected = kept(y and rows[y], rows[p].to_numpy(), **columns, **positive)
    for data in (rows, rows.lazy()):
        found_slices, found = kept(y, p, data=data, **names, **positive)
        assert (found_slices, found.cases) == (slices, expected.cases)
        for part in ("summaries", "counts", "means"):
            np.testing.assert_allclose(getattr(found, part), getattr(expected, part), 1e-7, 1e-9)


@pytest.mark.parametrize(
    ("y", "p", "more", "message"),
    [
        ("y", "q", {}, "No column is named 'q'"),
        ("y", "weight", {}, "In one batch of data: y_prob must hold probabilities"),
        ("word", "p", {"positive": "win"}, "never occurs"),
        ("y", "p", {"by": np.zeros(N)}, "give every column by its name"),
        ("y", "p", {"by": "p"}, "fewer groups"),
    ],
)
def test_bad_input_changes_nothing(rows, y, p, more, message, monkeypatch):
    monkeypatch.setattr(pieces, "_MOST_EXAMPLES", 500)
    monitor = cal.Monitor(0.02)
    with pytest.raises(cal.InputError, match=message):
        monitor.add(y, p, period=1, data=rows.lazy(), **more)
    assert not monitor.history.periods
