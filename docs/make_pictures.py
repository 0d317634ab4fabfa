"""Remake the README's picture of a report: python docs/make_pictures.py (needs chromium)."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright

import calibrant as cal

PICTURE = Path(__file__).parent / "images" / "report.png"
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


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": WIDTH, "height": 1200})
        page.goto(cal.report(example(), Path(folder, "report.html")).as_uri())
        page.wait_for_selector("body[data-drawn]")
        bottom = page.locator(".tiles").evaluate("tiles => tiles.getBoundingClientRect().bottom")
        page.screenshot(path=PICTURE, clip={"x": 0, "y": 0, "width": WIDTH, "height": bottom + 28})


if __name__ == "__main__":
    main()
