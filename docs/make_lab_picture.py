"""Remake the picture of the lab: python docs/make_lab_picture.py (needs chromium)."""

import shutil
from threading import Thread

from make_pictures import FLAGS, IMAGES
from playwright.sync_api import sync_playwright

from calibrant.lab.server import Lab


def main() -> None:
    with Lab() as lab, sync_playwright() as playwright:
        Thread(target=lab.serve_forever, daemon=True).start()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1280, "height": 1180})
        page.goto(lab.url)
        page.wait_for_selector("body[data-drawn=all]")
        page.screenshot(path=IMAGES / "lab.png")
        lab.shutdown()


if __name__ == "__main__":
    main()
