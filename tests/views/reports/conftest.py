import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import calibrant as cal

CLIPPED_LABELS = """() => [...document.querySelectorAll(".chart svg text")].filter((text) => {
    const label = text.getBoundingClientRect(), chart = text.closest("svg").getBoundingClientRect();
    return label.width && (label.left < chart.left - 2 || label.right > chart.right + 2);
}).map((text) => text.textContent)"""
SCROLLS_SIDEWAYS = """() => [document.documentElement, ...document.querySelectorAll(".rows")]
    .filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.innerText.slice(0, 80))"""
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def names():
    markup = ["</script><b>", "<!--<script>", "<img src=x onerror=alert(1)>"]
    return [*markup, "=1+1", "a'b", 'a"b', "a.b[0]", "{{ 7 }}", "long" * 60]


@pytest.fixture(scope="session")
def results(names):
    row = np.arange(4_000)
    model = cal.simulate(4_000, confidence=1.6, shift=(row < 1_500) * 1.0)
    rare = cal.simulate(30_000, base_rate=0.002, shift=0.7)
    costs = cal.Costs(fp=1, fn=3)
    frame = {names[0]: np.resize(names, 4_000)}
    rivals = {name: model.truth ** (1 + place / 9) for place, name in enumerate(names)}
    many = cal.simulate_classes(4_000, len(names), confidence=2)
    return {
        "classes": cal.audit(np.array(names)[many.outcome], many.forecast, classes=names, by=frame),
        "audit": cal.audit(
            model.outcome,
            model.forecast,
            by=frame,
            time=2020 + row // 800,
            split=np.where(row % 10, "test", "train"),
            costs=costs,
        ),
        "rare": cal.audit(rare.outcome, rare.forecast, costs=costs),
        "one class": cal.audit([1, 1], [0.9, 0.7]),
        "certain": cal.audit([0, 1], [0, 0], costs=costs),
        "fit": cal.fit(model.outcome, model.forecast.round(1), test=(rare.outcome, rare.forecast)),
        "costs": cal.decide(model.outcome, model.forecast, costs=costs),
        "abstention": cal.decide(model.outcome, model.forecast, min_accuracy=0.7),
        "cost matrix": cal.decide(
            many.outcome, many.forecast, costs=cal.ClassCosts(1 - np.eye(len(names)), actions=names)
        ),
        "comparison": cal.compare(model.outcome, rivals | {"certain": model.truth.round()}),
    }


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        stop = pytest.fail if os.environ.get("CALIBRANT_REQUIRE_BROWSER") else pytest.skip
        stop("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def misfits():
    """List what scrolls sideways on a page, and the charts' labels that are cut off."""
    return lambda page: page.evaluate(SCROLLS_SIDEWAYS) + page.evaluate(CLIPPED_LABELS)


@pytest.fixture
def visit(browser, results, tmp_path):
    """Open a result's report, and afterwards fail on any complaint or request from the page."""
    pages, trouble = [], []

    def visit(name, width=1280, scripts=True):
        address = cal.report(results[name], tmp_path / "report.html").as_uri()
        size = {"width": width, "height": 800}
        page = browser.new_page(viewport=size, java_script_enabled=scripts)
        pages.append(page)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda sent: sent.url == address or trouble.append(sent.url))
        page.goto(address)
        return page

    yield visit
    for page in pages:
        page.close()
    assert trouble == []
