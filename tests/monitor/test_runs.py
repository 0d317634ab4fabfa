"""Periods, and what one run may do to the work of another."""

import re
from pathlib import Path

import polars as pl
import pytest

import calibrant as cal

ID, TIME = pl.col("id"), pl.col("t")
WEEKS = ["2026-W02", "2026-W03", "2026-W04", "2026-W05"]


def state():
    return Path("state.json").read_bytes()


def test_periods_are_in_utc_and_empty_ones_are_absent(watch):
    times = ["2026-01-05T01:00:00+02:00", "2026-01-04T23:30:00", "2026-01-19T00:00:00Z"]
    run = watch(pl.DataFrame({"t": times, "p": 0.5, "y": [0, 1, 1]}))
    assert (run.periods, run.whole["cases"]) == (["2026-W01", "2026-W04"], [2, 1])


def test_seasons(watch, log):
    rows = log().with_columns(t=2020 + ID // 700)
    run = watch(rows, "--mature-after 1", every=None)
    assert (run.periods, list(run.pending)) == (["2020", "2021"], ["2022", "2023"])
    later = watch(rows.with_columns(TIME + 4.5), every=None)
    assert later.periods[2:] == ["2024", "2025", "2026", "2027"]
    assert "the state has plain numbers" in watch(log(), every=None).err


def test_the_length_is_chosen_once(watch, log):
    assert "Using --every day" in watch(log(), every=None).err
    assert len(watch(log().tail(100), every=None).periods) == 28
    run = watch(log(), every="week")
    assert run.code == 2
    assert "--every day, which cannot change" in run.err


def test_the_length_is_no_finer_than_the_dates_were_written(watch, log):
    rows = log().with_columns(t=pl.date(2026, 1 + ID // 1_400, 1))
    assert watch(rows, every=None).periods == ["2026-01", "2026-02"]


@pytest.mark.parametrize(
    ("options", "judged"),
    [
        ("", 4),
        ("--mature-after 0d", 3),
        ("--mature-after 1w", 2),
        ("--mature-after 7d --as-of 2026-02-02", 3),
        ("--mature-after 169h --as-of 2026-02-02", 2),
    ],
)
def test_a_period_is_judged_once_its_end_is_old_enough(watch, log, options, judged):
    run = watch(log(), options)
    assert (run.periods, list(run.pending)) == (WEEKS[:judged], WEEKS[judged:])


def test_as_of_now_and_periods_whose_files_are_gone(watch, log):
    rows = log().with_columns(TIME - pl.duration(weeks=520))
    watch(rows, "--mature-after 2w")
    run = watch(rows.tail(700), "--mature-after 2w --as-of now")
    assert (len(run.periods), len(run.pending)) == (2, 2)
    assert "Matured, but still pending" in run.err


def test_a_cluster_counts_in_its_first_period(watch, log):
    rows = log().with_columns(c=pl.when(ID % 700 == 0).then(0))
    run = watch(rows, "--cluster c")
    assert run.whole["cases"] == [703, 699, 699, 699]
    assert "3 rows went to" in run.err
    assert "add the date to --cluster" in run.err


def test_absence_says_nothing_of_a_clusters_immature_rows(watch, log):
    rows = log().with_columns(c=ID % 2_799, y=pl.when(ID < 2_799).then("y"))
    run = watch(rows, "--cluster c --mature-after 1w --missing-means-no")
    assert run.whole["unlabelled"] == [1, 0]


def test_a_rerun_changes_nothing(watch, log):
    options = "--by g --cost fp=1,fn=3 --mature-after 1w"
    first, before = watch(log(), options), state()
    assert (watch(log().reverse(), options).out, state()) == (first.out, before)
    assert (watch().out, state()) == (first.out, before)


def test_a_correction_replaces_its_period_even_alone(watch, log):
    watch(log(), "--mature-after 1w")
    run = watch(log().head(700).with_columns(y=1), "--mature-after 1w")
    assert run.whole["observed"][0] == 1
    assert (run.periods, run.whole["cases"]) == (WEEKS[:2], [700, 700])


def test_rows_that_continue_a_period_are_refused(watch, log):
    watch(log().head(100))
    before, run = state(), watch(log().slice(100))
    assert (run.code, state()) == (2, before)
    assert "give all of its files" in run.err
    assert watch(log().slice(100), "--replace").whole["cases"][0] == 600


@pytest.mark.parametrize("part", [ID >= 400, ID < 300])
def test_a_truncated_copy_keeps_the_stored_period(watch, log, part):
    watch(log())
    run = watch(log().filter(part))
    assert run.whole["cases"] == [700] * 4
    assert run.left_out == {"in truncated copies of periods": 300}
    assert "Kept as stored" in run.err
    assert watch(log().filter(part), "--replace").whole["cases"][0] == 300


def test_a_sliding_window_cannot_wear_a_period_away(watch, log):
    runs = [watch(log().slice(start)) for start in (0, 50, 100, 150)]
    assert [run.whole["cases"][0] for run in runs] == [700, 650, 650, 650]
    assert "Replaced by a copy with fewer cases" in runs[1].err


def test_groups_and_costs_last_until_replaced(watch, log):
    first = watch(log(), "--by g --cost fp=1,fn=3")
    again = watch(log())
    assert again.tracks == first.tracks
    assert "Still watching --by g" in again.err
    bare = watch(log(), "--replace")
    assert (len(bare.tracks), bare.whole["cost"]) == (1, None)
    assert "No longer watching --by g" in bare.err


def test_periods_judged_without_the_costs_show_none(watch, log):
    watch(log())
    cost = watch(log().tail(700), "--cost fp=1,fn=3 -o page.html").whole["cost"]
    assert cost[:3] == [None] * 3
    assert cost[3] > 0


def test_an_alarm_lasts_until_acknowledged(watch, log):
    assert watch(log(shift=1), "--check --tolerance 0").code == watch(options="--check").code == 1
    run = watch(options="--acknowledge --check -o page.html")
    assert (run.code, run.periods, run.tolerance) == (3, WEEKS, 0)
    assert run.watches[0]["alarms"]
    assert not watch(log(shift=1)).alarm


def test_rows_that_miss_an_ended_watch_are_counted(watch, log):
    watch(log().head(100))
    run = watch(log(), "--acknowledge")
    assert run.whole["cases"] == [100, 700, 700, 700]
    assert run.left_out == {"that came after their period closed": 600}


def test_a_new_policy_starts_a_fresh_watch(watch, log):
    rows = log(shift=1)
    cal.Policy(cal.PlattCalibrator().fit(rows["p"], rows["y"])).save("policy.json")
    assert watch(rows.head(1_400)).alarm
    run, before = watch(rows, "--policy policy.json"), state()
    assert (run.alarm, run.watched_from) == (False, WEEKS[2])
    assert [ended["reason"] for ended in run.watches] == ["new policy"]
    assert (watch(rows, "--policy policy.json").code, state()) == (0, before)
    assert (watch(rows).code, state()) == (2, before)


def test_a_policys_groups_are_read_but_not_watched(watch, log):
    rows = log(shift=1)
    fitted = cal.GroupCalibrator().fit(rows["p"], rows["y"], by=rows.select("g"))
    cal.Policy(fitted).save("policy.json")
    run = watch(rows, "--policy policy.json")
    assert (run.alarm, len(run.tracks)) == (False, 1)


@pytest.mark.parametrize(
    "options",
    [
        "--json state.json",
        "--json rows.csv",
        "--json labels.csv",
        "--mature-after soon",
        "--mature-after 30",
        "--as-of yesterday",
        "--as-of 2026",
        "--label-time id",
        "--cost fp=1,fn=id",
        "--tolerance 2",
        "--by nothing",
        "--acknowledge --outcome id",
    ],
)
def test_a_failed_run_touches_nothing(watch, log, options):
    watch(log().head(700))
    before, run = state(), watch(log(), options, log().select("id", "y"), as_json=False)
    assert (run.code, run.out, state()) == (2, "", before)
    assert [pl.read_csv(name).height for name in ("rows.csv", "labels.csv")] == [2_800] * 2


def test_there_is_nothing_to_show_without_a_state(watch):
    assert watch(options="--acknowledge").code == 2
    assert list(Path().iterdir()) == []


def test_a_span_of_decades_names_its_two_ends(watch, log):
    rows = log(shift=1).with_columns(t=1920 + ID // 28)
    told = watch(rows, "-o page.html", every="decade", as_json=False).out
    told = " ".join(f"{told} {Path('page.html').read_text(encoding='utf-8')}".split())
    assert "This watch runs from 1920 to 2019." in told
    assert "those of 1920 to 1969" in told
    assert re.search(r"from about \d{4} to 2019\.", told)
    assert not re.search(r"\d{4} to \d{4} to \d{4}", told)
