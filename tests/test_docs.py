"""Every example in the README and the docs runs."""

import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import calibrant as cal
from calibrant.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


# The Spark tests run that page, on their cluster.
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name != "spark.md"], ids=lambda page: page.name
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, row = cal.simulate(3_000, confidence=1.4), np.arange(3_000)
    table = {
        "prob": model.forecast,
        "challenger": model.truth,
        "outcome": model.outcome.astype(int),
        "region": np.resize(["EU", "US", "Asia"], 3_000),
        "device": np.resize(["phone", "desk"], 3_000),
        "date": np.datetime64("2026-01-01") + row // 10,
        "customer": row // 3,
        "split": np.where(row < 600, "train", "test"),
    }
    pl.DataFrame(table).write_csv("predictions.csv")

    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    for block in blocks(page, "sh"):
        for line in block.replace("\\\n", " ").splitlines():
            words = shlex.split(line, comments=True)
            if words[:1] == ["calibrant"]:
                assert main(words[1:]) in ((0, 1, 3) if "--check" in words else (0,)), line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    links = re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert [name for name in cal.__all__ if f"`{name}" not in reference] == []
    assert all(getattr(cal, name).__doc__ for name in cal.__all__)
