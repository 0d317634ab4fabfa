"""The one rule by which rows are split for cross-fitting."""

import numpy as np
import pytest

import calibrant as cal
from calibrant.calibrators.folds import make_folds
from calibrant.data.dataset import Arguments
from calibrant.kinds.reading import read_dataset

ROW = np.arange(600)
EVENT, CLASSES = cal.simulate(600), cal.simulate_classes(600, 3)
FORECASTS = {
    "event": (EVENT.outcome, EVENT.forecast),
    "tied event": (EVENT.outcome, EVENT.forecast.round(1)),
    "classes": (CLASSES.outcome, CLASSES.forecast),
    "tied classes": (CLASSES.outcome, CLASSES.forecast[ROW % 7]),
}


@pytest.fixture(params=FORECASTS)
def columns(request):
    return dict(zip(("y_true", "y_prob"), FORECASTS[request.param], strict=True))


def sides(fn=None, **columns):
    """Return the rows to fit on and those to score, for each fold."""
    amounts = {} if fn is None else {"fn": fn}
    folds = make_folds(read_dataset(Arguments(**columns, amounts=amounts)))
    return [tuple(map(folds.take, split)) for split in folds.splits]


def cases(rows):
    groups = (group.codes for group in rows.groups.values())
    held = rows.forecast, rows.outcome, rows.sample_weight, rows.time, *rows.extra.values(), *groups
    table = np.column_stack([column for column in held if column is not None])
    return sorted(table.repeat(1 if rows.count is None else rows.count.astype(int), 0).tolist())


def scored_cases(**columns):
    return [cases(test) for _, test in sides(**columns)]


DESIGNS = pytest.mark.parametrize(
    "design",
    [
        {},
        {"fn": ROW % 11},
        {"by": ROW % 2},
        {"sample_weight": 1 + ROW % 3},
        {"cluster": ROW // 7},
        {"time": ROW // 9, "cluster": ROW % 30},
    ],
    ids="-".join,
)


@DESIGNS
def test_the_order_of_rows_plays_no_part(columns, design):
    columns, order = columns | design, np.random.default_rng(0).permutation(600)
    assert scored_cases(**columns) == scored_cases(**{k: v[order] for k, v in columns.items()})


@DESIGNS
def test_counts_are_split_as_repeated_rows_are(columns, design):
    columns, count = columns | design, 1 + ROW % 4
    repeated = {name: column.repeat(count, axis=0) for name, column in columns.items()}
    assert scored_cases(**columns, count=count) == scored_cases(**repeated)


@pytest.mark.parametrize("design", [{}, {"count": 1 + ROW % 4}, {"cluster": ROW // 7}])
def test_every_case_is_scored_once_and_fitted_on_otherwise(columns, design):
    every, found = cases(read_dataset(Arguments(**columns, **design))), sides(**columns, **design)
    assert len(found) == 5
    assert sorted(case for _, test in found for case in cases(test)) == every
    assert all(sorted(cases(train) + cases(test)) == every for train, test in found)


@pytest.mark.parametrize("model", [EVENT, CLASSES])
def test_copies_stay_on_one_side(model):
    for train, test in sides(y_true=model.outcome[ROW % 40], y_prob=model.forecast[ROW % 40]):
        assert not np.isin(test.forecast, train.forecast).any()


@pytest.mark.parametrize("time", [None, ROW // 10])
def test_clusters_stay_on_one_side_and_time_runs_forward(columns, time):
    found = sides(**columns, cluster=ROW % 30, time=time)
    assert len(found) >= 5
    for train, test in found:
        assert not np.isin(test.cluster, train.cluster).any()
        assert time is None or train.time.max() < test.time.min()


def test_a_tie_is_split_at_random_and_not_evenly():
    rates = [test.outcome.mean() for _, test in sides(y_true=ROW % 2, y_prob=np.full(600, 0.5))]
    assert 0.02 < np.ptp(rates) < 0.3


@pytest.mark.parametrize("events", range(1, 6))
@pytest.mark.parametrize("misses", range(1, 6))
def test_the_smallest_ties_can_be_split(events, misses):
    assert sides(y_true=[1, 0], y_prob=[0.5, 0.5], count=[events, misses])


def test_an_audits_slices_do_not_change_its_check_of_a_rule(columns):
    costs = 1 - np.eye(3 if columns["y_prob"].ndim == 2 else 2)
    audit = cal.audit(**columns, costs=costs, by=ROW % 2, time=ROW)
    assert audit.decision.recalibration == cal.decide(**columns, costs=costs).check.recalibration
