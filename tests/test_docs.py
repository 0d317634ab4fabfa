"""Every example in the README and the docs runs, and every public name is documented."""

import inspect
import re
import shlex
from enum import Enum
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import calibrant as cal
from calibrant.cli import main
from calibrant.core.result import Result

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


def sections(thing):
    """Split a docstring at its numpydoc headings."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(thing.__doc__), flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def entries(section):
    """List the names in the lines that read `name, other : type`."""
    lines = re.findall(r"^(\S.*?) : \S", section, re.M)
    return [name.lstrip("*") for line in lines for name in line.split(", ")]


def parameters(thing):
    return [name for name in inspect.signature(thing).parameters if not name.startswith("_")]


@pytest.mark.parametrize("name", cal.__all__)
def test_a_public_name_is_documented_in_full(name):
    thing = getattr(cal, name)
    found = sections(thing)
    assert ">>>" in found["Examples"]
    if not inspect.isclass(thing):
        assert entries(found["Parameters"]) == parameters(thing)
        assert found["Returns"].strip()
        return
    assert found["Attributes"].strip()
    if issubclass(thing, Result) and "Parameters" not in found:
        # A function makes a result, so its fields are attributes. A public base may list some.
        bases = [base for base in thing.__mro__ if base.__name__ in cal.__all__]
        listed = [entry for base in bases for entry in entries(sections(base)["Attributes"])]
        assert set(parameters(thing)) <= set(listed)
    elif not issubclass(thing, Enum | Exception):
        assert entries(found.get("Parameters", "")) == parameters(thing)


METHODS = {
    "AutoCalibrator": "fit transform fit_transform",
    "CalibratedClassifier": "fit predict predict_proba",
    "GroupCalibrator": "fit transform fit_transform",
    "Monitor": "update add status acknowledge save load open",
    "Policy": "transform decide save to_sql to_sql_decision to_sql_query to_onnx result_names",
    "PriorShiftCalibrator": "fit",
    "Tally": "of save load",
    "VennAbersCalibrator": "interval",
}


@pytest.mark.parametrize(
    ("owner", "name"), [(owner, name) for owner, names in METHODS.items() for name in names.split()]
)
def test_a_public_method_is_documented_in_full(owner, name):
    method = getattr(getattr(cal, owner), name)
    found = sections(method)
    assert entries(found.get("Parameters", "")) == [p for p in parameters(method) if p != "self"]
    gives = inspect.signature(method).return_annotation is not None
    assert gives == ("Returns" in found or "Yields" in found)


def test_a_monitor_updates_with_all_that_it_adds_with():
    update, add = (inspect.signature(f).parameters for f in (cal.Monitor.update, cal.Monitor.add))
    assert update == add
