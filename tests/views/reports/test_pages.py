import re

import numpy as np
import pytest
from markupsafe import escape

import calibrant as cal
from calibrant.views.reports import scripts
from calibrant.views.reports.report import render


def test_the_page_is_one_file_that_may_load_nothing(results, tmp_path):
    path = cal.report(results["audit"], tmp_path / "report.html")
    page = path.read_text(encoding="utf-8")
    assert page == render(results["audit"])
    assert "default-src 'none'" in page
    assert page.count("window.vegaEmbed=") == 1
    assert "Left out: 400 rows not marked for evaluation." in page


def test_the_reason_for_an_undefined_figure_is_given(results):
    audit = results["one class"]
    assert escape(audit.scores.auc.reason) in render(audit)


def test_many_slices_keep_the_page_small():
    model = cal.simulate(4_000)
    labels = np.char.add("shop ", (np.arange(4_000) % 400).astype(str))
    page = render(cal.audit(model.outcome, model.forecast, by=labels))
    assert len(page) < 1_400_000
    assert "376 more are not" in page
    assert "The other 100 are in the JSON output." in page


@pytest.mark.parametrize("name", ["audit", "comparison"])
def test_the_notebook_view_is_light_and_scoped(results, name):
    view = results[name]._repr_html_()
    assert escape(results[name].headline) in view
    assert len(view) < 20_000
    assert "<script" not in view
    styles = re.sub(r"/\*.*?\*/", "", re.search("<style>(.*)</style>", view, re.S)[1])
    for selector in re.findall(r"([^{}]+)\{", styles):
        assert selector.strip().startswith((".calibrant", "@media"))


def test_a_ranking_has_a_page(names):
    scores = {names[0]: [-2.0, 0.5, 0.1, 3.0], "other": [1, 0, 3, 2]}
    page = render(cal.ranking([0, 0, 1, 1], scores))
    assert "Paired differences in AUC" in page
    assert escape(names[0]) in page


def test_other_results_are_refused(results, tmp_path):
    with pytest.raises(cal.InputError, match=r"needs one of Audit, .*; got Curve"):
        cal.report(results["audit"].curve, tmp_path / "report.html")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Count the builds of a stand-in bundle, under an empty cache folder."""
    made = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("vl_convert.javascript_bundle", lambda: made.append(1) or "vega\n();")
    return made


def test_the_bundle_is_built_once_and_again_if_damaged(builds, tmp_path):
    assert scripts.vega_bundle() == scripts.vega_bundle() == "vega\n();"
    assert len(builds) == 1
    (cached,) = (tmp_path / "cache" / "calibrant").iterdir()
    cached.write_bytes(cached.read_bytes()[:-2])
    assert scripts.vega_bundle() == "vega\n();"
    assert len(builds) == 2


def test_an_unusable_cache_only_costs_time(builds, tmp_path):
    (tmp_path / "cache").write_text("a file, not a folder")
    assert scripts.vega_bundle() == "vega\n();"


def test_a_ranking_shows_itself_in_a_notebook():
    view = cal.ranking([0, 0, 1, 1], {"svm": [-2.0, 0.5, 0.1, 3.0]})._repr_html_()
    assert "svm" in view
    assert "<script" not in view
