import re

import pytest
from playwright.sync_api import expect

from calibrant.core.wording import number, points


def open_everything(page):
    page.wait_for_selector("body[data-drawn]")
    for button in page.locator("#open-all").all():
        button.click()


def assert_names_stay_text(page, names):
    table = " ".join(page.locator("tbody th").all_inner_texts())
    drawn = " ".join(page.locator(".chart svg text").all_text_contents())
    assert all(name in table for name in names)
    assert all(name[:12] in drawn for name in names)
    expect(page.locator("img")).to_have_count(0)


@pytest.mark.parametrize(
    "name", ["audit", "rare", "one class", "certain", "comparison", "classes", "fit"]
)
def test_every_chart_draws_and_fits_a_phone(visit, misfits, names, name):
    page = visit(name, width=360)
    open_everything(page)
    charts = page.locator(".chart:visible").count()
    assert charts >= 5
    expect(page.locator(".chart svg:visible")).to_have_count(charts)
    assert misfits(page) == []
    assert not re.search(r"\b(nan|NaN|inf|None|null)\b(?! of| rev)", page.inner_text("body"))
    if name in ("audit", "comparison", "classes"):
        assert_names_stay_text(page, names)


def test_tiles_and_findings_open_their_evidence(visit, results):
    page = visit("rare")
    expect(page.locator("details[open]")).to_have_count(0)
    page.locator(".findings a").first.click()
    expect(
        page.locator(f"#question-{results['rare'].findings[0].question} .answer")
    ).to_be_visible()
    for question, tile in zip(results["rare"].questions, page.locator(".tile").all(), strict=True):
        expect(tile).to_contain_text(question.status.capitalize())
        tile.click()
        answer = page.locator(f"#question-{question.number} .answer")
        expect(answer).to_be_in_viewport()
        expect(answer).to_have_text(question.answer)


def test_the_keyboard_moves_the_diagram_and_the_ece(visit, results):
    page = visit("audit")
    page.click(".tile[href='#question-3']")
    shown = page.locator("[data-choice]:visible")
    binnings = {(b.n_bins, b.binning): b for b in results["audit"].binnings}
    for keys, choice in [
        (["Tab"], (15, "width")),
        (["ArrowLeft"] * 3, (3, "width")),
        (["ArrowLeft", "Tab", "ArrowRight"], (50, "mass")),
    ]:
        for key in keys:
            page.keyboard.press(key)
        binned = binnings[choice]
        figures = binned.ece.value, binned.ece.noise_floor, binned.mce, binned.debiased
        expect(shown.locator(".readout b")).to_have_text([points(gap) for gap in figures])
        dots = shown.locator(".mark-symbol path[stroke=white]")
        expect(dots).to_have_count(len(binned.curve.x))


def test_printing_shows_the_evidence(visit):
    page = visit("one class")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    expect(page.locator(".answer:visible")).to_have_count(10)
    expect(page.locator(".chart:visible:not(:has(svg))")).to_have_count(0)


def test_words_and_tables_need_no_script(visit, results):
    page = visit("audit", scripts=False)
    assert page.inner_text("h1") == results["audit"].headline
    assert page.locator(".answer:visible").count() == 10
    assert page.locator("table:visible").count() == page.locator("table").count()
    assert page.locator(".controls:visible").count() == 0


def test_points_explain_themselves_and_charts_follow_the_window(visit, results):
    page = visit("comparison")
    page.locator(".picture .mark-symbol path[stroke=white]").last.hover()
    expect(page.locator("#vg-tooltip-element")).to_contain_text(
        results["comparison"].models[-1].name
    )
    page.set_viewport_size({"width": 400, "height": 800})
    expect(page.locator(".picture svg")).to_have_attribute("width", "368")


@pytest.mark.parametrize("name", ["costs", "abstention", "cost matrix"])
def test_a_decision_fits_a_phone(visit, misfits, name):
    page = visit(name, width=360)
    open_everything(page)
    expect(page.locator(".chart svg")).to_have_count(page.locator(".chart").count())
    assert misfits(page) == []


def test_the_threshold_control_shows_precomputed_figures(visit, results):
    check, page = results["costs"].check, visit("costs")
    figures = page.locator(".slider dd b")
    expect(figures.nth(0)).to_have_text("25.0%")
    expect(figures.nth(1)).to_have_text(number(check.cost.value))
    page.get_by_role("slider").press("Home")
    expect(figures).to_have_text(["0.0%", number(check.cost_of_all), "100.0%", "100.0%"])
    unscripted = visit("costs", scripts=False)
    expect(unscripted.locator(".slider input")).to_be_hidden()
    expect(unscripted.locator(".slider dd b").first).to_have_text("25.0%")
