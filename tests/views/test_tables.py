"""The terminal and the page show the same tables, and the same caveats."""

import html
import re
import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest

import calibrant as cal
from calibrant.core.result import LeftOut, caveats
from calibrant.monitor.status import Delay
from calibrant.views import summaries
from calibrant.views.registry import VIEWS, View
from calibrant.views.reports.report import notebook_view
from calibrant.views.terminal import show

NAME = "[red]<b>pass"


@pytest.fixture(scope="module")
def results():
    model, many = cal.simulate(400, confidence=2), cal.simulate_classes(400, 3)
    y, p, names = model.outcome, model.forecast, np.array([NAME, "b", "c"])
    rivals = {NAME: p, "true": model.truth}
    status = cal.Monitor().update(y, p, period=1)
    found = [
        cal.audit(y, p, by={"shop": np.resize(names, 400)}),
        cal.audit(names[many.outcome], many.forecast, classes=names.tolist()),
        cal.compare(y, rivals),
        cal.ranking(y, rivals),
        cal.fit(y, p, method="platt"),
        cal.decide(y, p, costs=cal.Costs(fp=1, fn=3)),
        replace(status, delays=(Delay("under 1 day", 1_200, 0.3, 0.4),)),
    ]
    return {type(result): result for result in found}


@pytest.fixture
def shown(capsys, tmp_path):
    """Give what the terminal prints, and the page's body."""

    def shown(result):
        show(result)
        page = cal.report(result, tmp_path / "page.html").read_text(encoding="utf-8")
        return capsys.readouterr().out, re.sub(r"(?s)<(script|style).*?</\1>", "", page)

    return shown


def figures(text):
    return set(re.findall(r"-?\d[\d,]*\.\d+%?", text))


@pytest.mark.parametrize(
    ("held", "heading"),
    [
        ("Audit", "Slices, worst first"),
        ("ClassAudit", "Classes, worst first"),
        ("Comparison", "Model"),
        ("Ranking", "400 cases"),
        ("Fit", "Candidate"),
        ("MonitorStatus", "Label delay"),
    ],
)
def test_the_terminals_tables_are_part_of_the_pages(results, shown, held, heading):
    printed, page = shown(next(x for x in results.values() if type(x).__name__ == held))
    in_terminal = figures(printed[printed.index(f"\n{heading}") :])
    assert in_terminal
    assert in_terminal <= figures(" ".join(re.findall(r"(?s)<table>.*?</table>", page)))


@pytest.mark.parametrize("held", [cal.Audit, cal.ClassAudit, cal.Comparison])
def test_a_name_stays_text(results, shown, held):
    printed, page = shown(results[held])
    assert re.search(rf"^(shop = )?{re.escape(NAME)}  ", printed, re.M)
    assert re.search(rf'"row">(shop = )?{re.escape(html.escape(NAME))}', page)
    assert NAME not in page


@pytest.mark.parametrize("held", VIEWS, ids=lambda held: held.__name__)
def test_every_view_shows_the_caveats(results, shown, held):
    result = replace(results[held], left_out=(LeftOut(3, "with no outcome"),))
    assert caveats(result)
    for text in (*shown(result), notebook_view(result)):
        assert [caveat for caveat in caveats(result) if caveat not in html.unescape(text)] == []


def test_one_entry_shows_a_new_type_of_audit(results, shown, monkeypatch):
    @dataclass(frozen=True, eq=False, repr=False)
    class OtherAudit(cal.Audit):
        pass

    audit = results[cal.Audit]
    other = OtherAudit(**vars(audit))
    assert shown(other) == shown(audit)
    view = View("audit.html", "audit", lambda found: [*summaries.audit(found), "More."])
    monkeypatch.setitem(VIEWS, OtherAudit, view)
    assert shown(other)[0].endswith("More.\n")


def test_the_terminal_imports_no_charts_and_a_page_no_altair():
    code = """
import sys, calibrant as cal
from calibrant.views.terminal import show
audit = cal.audit([0, 1], [0.2, 0.8])
show(audit)
assert not {"jinja2", "vl_convert", "calibrant.views.charts"} & set(sys.modules)
audit._repr_html_()
assert "altair" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
