import pytest
from playwright.sync_api import expect

from calibrant.cli.lab import read_predictions
from calibrant.cli.options import Columns
from calibrant.lab.settings import GUIDES


def drawn(page):
    page.wait_for_selector("body[data-drawn=all]")
    return page


def place(page, name):
    return page.locator(f"[data-place='{name}']")


def paths(page, name):
    found = place(page, name).locator(".role-mark path")
    return sorted(found.evaluate_all('all => all.map(p => p.outerHTML.match(/ d=.*?" /)[0])'))


@pytest.fixture
def visit(browser):
    """Open a lab, and afterwards fail on any complaint or any request to another address."""
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))

    def visit(lab, query="", width=1280):
        page.on("request", lambda sent: sent.url.startswith(lab.url) or trouble.append(sent.url))
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(lab.url + query)
        return drawn(page)

    yield visit
    page.close()
    assert trouble == []


def test_each_move_by_keyboard_on_a_phone(visit, lab):
    page = visit(lab, width=390)
    for guide in GUIDES:
        page.get_by_role("button", name=guide.name).press("Enter")
        lesson = drawn(page).locator(".lesson:visible")
        expect(lesson).to_contain_text(guide.sentence)
        expect(lesson).to_be_in_viewport()
        assert page.url == f"{lab.url}?{guide.query}"
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_redrawn_chart_is_the_one_that_its_address_gives(visit, lab):
    page = visit(lab, "?bins=12")
    before = paths(page, "sweep")
    page.get_by_label("Confidence scale").press("End")
    redrawn = paths(drawn(page), "sweep")
    assert page.url == f"{lab.url}?confidence=4&bins=12"
    page.reload()
    assert paths(drawn(page), "sweep") == redrawn != before


def test_a_stale_reply_is_dropped(visit, lab):
    page, held = visit(lab), []
    page.route("**/panels?*", lambda route: held.append(route))
    with page.expect_request("**/panels?threshold=0.99"):
        page.get_by_label("Threshold", exact=True).press("End")
    page.get_by_label("Threshold", exact=True).press("Home")
    with page.expect_request("**/panels?threshold=0.01"):
        held[0].continue_()
    assert "50% or more" in place(page, "rule").inner_text()
    held[1].continue_()
    expect(place(page, "rule")).to_contain_text("is 1% or more")


def test_own_predictions_hide_the_simulation_and_stay_text(visit, serve, own_file, markup):
    own = read_predictions((own_file,), Columns(prob=(markup,), outcome="y"), "shop")
    page = visit(serve(own))
    assert markup in page.locator(".masthead").inner_text()
    assert markup in place(page, "group-gaps").inner_text()
    assert page.locator("img, [name=confidence], [name=skew], [name=cases]").count() == 0
    assert "True error" not in place(page, "scores").inner_text()
    intro = page.locator(".intro").inner_text()
    assert "are hidden" in intro
    assert "Left out: 3 rows" in intro


def test_the_trained_models_fill_every_place(visit, lab):
    page = visit(lab)
    page.locator("#families summary").press("Enter")
    page.wait_for_selector("#training", state="hidden")
    assert page.locator("[data-place]:empty").count() == 0
