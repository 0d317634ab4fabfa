"""The monitor's page, in a browser and in a notebook."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

import calibrant as cal
from calibrant.monitor.status import Delay


@pytest.fixture(scope="module")
def results(names):
    monitor = cal.Monitor(0.02, costs=cal.Costs(fp=1, fn=3))
    by = {names[0]: np.resize(names, 2_000)}
    for week, shift in enumerate([0, 1, 0, 0, 0, 1, 1]):
        rows = cal.simulate(2_000, shift=shift, rng=week)
        labelled = np.arange(2_000) < {2: 0, 3: 900}.get(week, 2_000)
        monitor.add(rows.outcome, rows.forecast, period=f"<b>{week}", by=by, labelled=labelled)
        if week == 1:
            monitor.acknowledge(names[2])
    status = monitor.update(None, rows.forecast, period="<b>7")
    delays = Delay("under 1 day", 100, 0.3, 0.6), Delay("90 to under 180 days", 50, 0.3, 0.1)
    return {
        "everything": replace(status, delays=delays),
        "pending": cal.Monitor().update(None, rows.forecast, period=1),
        "one period": cal.Monitor().update([1], [0.5], period=1),
        "no labels": cal.Monitor().update([1], [0.5], period=1, labelled=[False]),
    }


@pytest.mark.parametrize(
    ("name", "charts"), [("everything", 12), ("pending", 0), ("one period", 1), ("no labels", 1)]
)
def test_every_chart_draws_and_fits_a_phone(visit, misfits, name, charts):
    page = visit(name, width=360)
    page.wait_for_selector("body[data-drawn]")
    expect(page.locator(".chart svg")).to_have_count(charts)
    assert misfits(page) == []
    assert not {"nan", "NaN", "None", "nan%"} & set(page.inner_text("body").split())


def test_the_page_tells_everything_and_names_stay_text(visit, results, names):
    page = visit("everything")
    text = page.inner_text("body")
    told = [names[0], names[2], "A watch ended after <b>1", "Pending periods", "never raises"]
    assert [part for part in [*told, results["everything"].headline] if part not in text] == []
    assert page.locator("img").count() == 0


def test_a_notebook_shows_the_words(results):
    view = results["everything"]._repr_html_()
    assert "Alarm" in view
    assert "<script" not in view
    assert "<b>5" not in view
