"""Remake the manual's pictures: python docs/make_pictures.py (needs chromium)."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright

import calibrant as cal

IMAGES = Path(__file__).parent / "images"
ROWS = 30_000
WIDTH = 1184
FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


def example() -> cal.Audit:
    """Audit a churn model that is too confident, and too high in one region."""
    row = np.arange(ROWS)
    region = np.array(["north", "south", "east", "west"])[row % 4]
    model = cal.simulate(ROWS, confidence=1.45, shift=0.7 * (region == "south"), base_rate=0.4)
    frame = pl.DataFrame({"churned": model.outcome, "score": model.forecast, "region": region})
    return cal.audit("churned", "score", data=frame, by="region", costs=cal.Costs(fp=1, fn=3))


def charts() -> None:
    for name, model, kind in [
        ("too-confident", cal.simulate(50_000, confidence=2), None),
        ("noise-floor", cal.simulate(1_000), "bin_sweep"),
        ("saturated", cal.simulate(6_000, confidence=6, shift=4, base_rate=0.8), None),
    ]:
        cal.plot(cal.audit(model.outcome, model.forecast), kind).save(
            IMAGES / f"{name}.png", ppi=96
        )


def first_screen() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": WIDTH, "height": 1200})
        page.goto(cal.report(example(), Path(folder, "report.html")).as_uri())
        page.wait_for_selector("body[data-drawn]")
        bottom = page.locator(".tiles").evaluate("tiles => tiles.getBoundingClientRect().bottom")
        screen = {"x": 0, "y": 0, "width": WIDTH, "height": bottom + 28}
        page.screenshot(path=IMAGES / "report.png", clip=screen)


if __name__ == "__main__":
    charts()
    first_screen()
