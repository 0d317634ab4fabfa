"""Which values are one group, on every path."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import calibrant as cal
from calibrant.cli import main
from calibrant.data.clusters import cluster_hashes, cluster_keys
from calibrant.data.groups import encode_clusters, encode_groups, key_of

DAY = date(2026, 1, 31)
# Two spellings of one group, and a group beside it.
ALIKE = [
    (7, "7", 8),
    (None, "N/A", "NA"),
    (None, "NULL", "None"),
    (True, "true", False),
    ("True", "true", "false"),
    (1, 1.0, 2),
    ("1.0", "1", "2"),
    (Decimal("1.50"), 1.5, 2.5),
    ("New York", "New\xa0York", "Rome"),
    ("north", " north\u202f", "south"),
    ("caf\xe9", "cafe\u0301", "cafe"),
    (DAY, pd.Timestamp(DAY), date(2026, 2, 1)),
    (np.datetime64("2026-01-31", "ns"), "2026-01-31T00:00:00", "2026-02-01"),
    (datetime(2026, 1, 31, 9, tzinfo=UTC), "2026-01-31 10:00+01", DAY),
    (None, "", "a"),
]
PADDED = [("01", 1, "02"), ("01", 1.0, "2A")]
N = 1_200
MODEL = cal.simulate(N, shift=np.tile([1.5, -1.5], N // 2))
Y, P = MODEL.outcome, MODEL.forecast


def column(*values):
    return np.array(values * (N // len(values)), object)


def sizes(audit):
    return sorted(found.n for found in audit.slices)


@pytest.mark.parametrize(("one", "same", "other"), ALIKE + PADDED, ids=ascii)
class TestSpellingsAreOneGroup:
    def test_in_an_audit(self, one, same, other):
        assert sizes(cal.audit(Y, P, by=column(one, same, other))) == [400, 800]

    def test_in_tallies_added_in_any_order(self, one, same, other, tmp_path):
        first = cal.Tally.of(Y, P, by=column(one, other))
        second = cal.Tally.of(Y, P, by=column(same))
        second = cal.Tally.load(second.save(tmp_path / "tally.json"))
        forth, back = (cal.audit(both) for both in (first + second, second + first))
        assert sizes(forth) == [600, 1_800]
        assert [found.label for found in forth.slices] == [found.label for found in back.slices]

    def test_in_a_fix(self, one, same, other):
        for fitted, given in ((one, same), (same, one)):
            if isinstance(fitted, int | float) and given == "01":
                other = 2
            fix = cal.GroupCalibrator().fit(P, Y, by={"g": column(fitted, other)})
            own, unseen = fix.transform([0.5, 0.5], by=np.array([fitted, "new"], object))
            assert fix.transform([0.5], by=[given])[0] == own != unseen
            frame = pd.DataFrame({"p": [0.5], "g": [given]})
            assert cal.apply(fix, frame, columns="p").iloc[0, -1] == own

    def test_in_a_monitor_across_runs(self, one, same, other, tmp_path):
        for order, values in enumerate([(one, same, one), (same, one, same)]):
            for week, value in enumerate(values):
                with cal.Monitor.open(tmp_path / f"{order}.json") as monitor:
                    status = monitor.update(Y, P, period=week, by=column(value, other))
            assert [track.cases.tolist() for track in status.tracks[1:]] == [[600] * 3] * 2

    def test_as_clusters(self, one, same, other):
        given = {"c": np.array([one, same, other], object)}
        for codes in (encode_clusters(given, 3), cluster_hashes(given, P[:3]).hashes):
            # A row without a cluster stands alone.
            assert len(set(codes)) == 2 + (one is None)


@pytest.mark.parametrize(("one", "same", "other"), ALIKE[:-1], ids=ascii)
def test_a_cluster_has_one_hash_in_all_batches(one, same, other):
    one, same, other = (
        cluster_hashes({"c": [value]}, P[:1]).hashes for value in (one, same, other)
    )
    assert one == same != other


@pytest.mark.parametrize(
    "numbers", [np.array([7, 8] * (N // 2)), column(7.0, None)], ids=["int", "gaps"]
)
def test_clusters_that_lost_their_zeros_in_one_batch_are_refused(numbers, tmp_path):
    bare, names, padded = (
        cal.Tally.of(Y, P, cluster=ids) for ids in (numbers, column("a", "7"), column("007", "a"))
    )
    saved = cal.Tally.load((names + bare).save(tmp_path / "tally.json"))
    assert (names + padded).n == 2 * N
    for earlier in (bare, names + bare, saved):
        with pytest.raises(cal.InputError, match="as text in every batch"):
            earlier + padded


def test_polars_spells_clusters_by_the_same_rule():
    texts = [str(value) for row in ALIKE + PADDED for value in row] + ["a\t", "nan", "-3.00", "0"]
    assert cluster_keys(pl.Series(texts)).to_list() == list(map(key_of, texts))


@pytest.mark.parametrize(
    "values",
    [
        ["7", "007"],
        [7, "07", "007"],
        ["1.1", "1.10"],
        [2**60, 2**60 + 1, None],
        ["2026-01-31 00:00:00.000000001", "2026-01-31", "2026-13-31 00:00"],
        ["US", "us"],
    ],
    ids=str,
)
def test_different_ids_stay_apart(values):
    assert len(encode_groups(values, "g").values) == len(values)
    assert len(encode_groups(pl.Series(values, strict=False), "g").values) == len(values)


def test_numbers_stay_numbers_and_text_stays_text():
    assert encode_groups([10, "9", 9.0, "2.5"], "g").values == [2.5, 9, 10]
    assert encode_groups(["10", "9", "9.0"], "g").values == ["10", "9"]


@pytest.mark.parametrize("weeks", [("7", "007", "7"), ("007", "7", "007")])
def test_a_monitor_keeps_two_text_ids_apart(weeks, tmp_path):
    for week, value in enumerate(weeks):
        with cal.Monitor.open(tmp_path / "state.json") as monitor:
            status = monitor.update(Y, P, period=week, by=column(value))
    assert [track.cases.tolist() for track in status.tracks[1:]] == [[N, 0, N], [0, N, 0]]


def test_a_state_with_several_spellings_carries_on_the_fullest(tmp_path):
    monitor = cal.Monitor()
    monitor.update(Y, P, period=1, by=column("a", "b", "b"))
    path = monitor.save(tmp_path / "state.json")
    path.write_text(path.read_text().replace('"a"]', '"7"]').replace('"b"]', '"7.0"]'))
    status = cal.Monitor.load(path).update(Y, P, period=2, by=column(7))
    assert [track.cases.tolist() for track in status.tracks[1:]] == [[400, 0], [800, N]]


@pytest.mark.parametrize("stream", [[], ["--stream"]])
def test_files(stream, tmp_path, capsys):
    names = column("New York", "New\xa0York", "caf\xe9", "cafe\u0301", "True", "true").tolist()
    users = [f"{name} {row // 6}" for row, name in enumerate(names)]
    path = tmp_path / "rows.csv"

    def audited(users):
        pl.DataFrame({"p": P, "y": Y, "g": names, "user": users}).write_csv(path)
        options = ["--prob", "p", "--outcome", "y", "--by", "g", "--cluster", "user", *stream]
        assert main(["audit", str(path), *options, "--json", "-"]) == 0
        return json.loads(capsys.readouterr().out)

    found = audited(users)
    assert [each["n"] for each in found["slices"]] == [400] * 3
    assert found == audited(list(map(key_of, users)))


def test_names_that_differ_only_in_case_get_a_notice(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.warns(UserWarning, match="only in case.*'US' and 'us'"):
        cal.GroupCalibrator().fit(P, Y, by=column("US", "us"))

    fix = cal.GroupCalibrator().fit(P, Y, by={"g": column("US", "EU")})
    frame = pl.DataFrame({"p": P, "y": Y, "g": column("us", "US").tolist(), "t": [DAY] * N})
    with pytest.warns(UserWarning, match="'us' for 'US'"):
        fix.transform(P, by=frame)
    with pytest.warns(UserWarning, match="'us' for 'US'"):
        cal.apply(fix, frame, columns="p")
    frame.write_csv("rows.csv")
    cal.Policy(fix, columns="p").save("policy.json")
    assert main(["apply", "policy.json", "rows.csv", "-o", "out.csv"]) == 0
    assert "'us' for 'US'" in " ".join(capsys.readouterr().err.split())

    monitor = cal.Monitor()
    assert not monitor.update(Y, P, period=1, by=column("US")).notes
    assert "'US' and 'us'" in repr(monitor.update(Y, P, period=2, by=column("us")))
    run = "monitor rows.csv --prob p --outcome y --time t --every day --by g --state state.json"
    assert main([*run.split(), "--json", "s", "-o", "r.html"]) in (0, 1)
    written = ((tmp_path / name).read_text(encoding="utf-8") for name in ("s", "r.html"))
    for shown in (capsys.readouterr().out, *written):
        assert "differ only in case" in " ".join(shown.split())
