"""How predictions and labels are read and joined."""

import numpy as np
import polars as pl
import pytest
from scipy.special import logit

import calibrant as cal
from calibrant.cli import main
from calibrant.monitor.logs import spool

ID, TIME, OUTCOME = pl.col("id"), pl.col("t"), pl.col("y")


def test_the_command_gives_the_librarys_answer(watch, log):
    rows = log(shift=0.7).with_columns(w=ID % 3 + 1, c=ID // 4)
    options = "--by g --weight w --cluster c --cost fp=1,fn=3 --tolerance 0.02"
    run = watch(rows.drop("y"), options, rows.select("id", "y").reverse())
    monitor = cal.Monitor(0.02, costs=cal.Costs(fp=1, fn=3))
    for week, part in enumerate(rows.iter_slices(700), 2):
        design = {"by": part.select("g"), "sample_weight": part["w"], "cluster": part["c"]}
        monitor.add(part["y"], part["p"], period=f"2026-W{week:02}", **design)
    expected = monitor.status().to_dict()
    assert run.alarm
    assert (run.alarms, run.tracks) == (expected["alarms"], expected["tracks"])


def test_ids_match_by_value_but_leading_zeros_count(watch, log):
    rows = log().head(4).drop("y").with_columns(id=pl.Series(["1", "2.0", "007", None]))
    run = watch(rows, "--missing-means-no", pl.DataFrame({"id": [1.0, 2.0, 7.0], "y": [1, 1, 1]}))
    assert run.whole["unlabelled"] == [1]
    assert run.whole["observed"] == [pytest.approx(2 / 3)]
    assert run.left_out == {"of labels that match no prediction in use": 1}


def test_text_ids_stay_apart_even_if_their_hashes_agree(watch, log, monkeypatch):
    rows = log().with_columns(id="case-" + ID.cast(pl.String))
    expected, labels = watch(rows).tracks, rows.select("id", "y").reverse()
    assert watch(rows, labels=labels).tracks == expected
    monkeypatch.setattr(spool, "PIECE_ROWS", 1_000)
    monkeypatch.setattr(pl.DataFrame, "hash_rows", lambda ids: ids["id"].str.len_bytes())
    assert watch(rows, labels=labels).tracks == expected


@pytest.mark.parametrize("apart", [True, False])
def test_a_retried_batch_counts_once(watch, log, apart):
    rows = log()
    twice = pl.concat([rows, rows.head(500), rows.head(100)])
    run = watch(twice, labels=rows.select("id", "y")) if apart else watch(twice, "--id id")
    assert run.left_out == {"of predictions given before": 600}
    assert run.tracks == watch(rows).tracks


@pytest.mark.parametrize("change", [{"p": 0.5}, {"t": TIME + pl.duration(days=1)}])
def test_one_id_with_two_predictions_is_refused(watch, log, change):
    run = watch(pl.concat([log(), log().head(1).with_columns(**change)]), "--id id")
    assert run.code == 2
    assert "repeated with another" in run.err
    assert "line 2802" in run.err


def test_agreeing_labels_count_once_and_conflicting_ones_not_at_all(watch, log):
    labels = log().select("id", "y")
    labels = pl.concat([labels, labels.head(10), labels.tail(3).with_columns(y=1 - OUTCOME)])
    run = watch(log().drop("y"), "--outcome y --missing-means-no", labels)
    assert run.whole["unlabelled"] == [0, 0, 0, 3]
    assert run.left_out == {"of labels that conflict": 6, "of labels given before": 10}


def test_no_match_at_all_is_refused(watch, log):
    run = watch(log(), labels=log().select(ID + 10_000, "y"))
    assert run.code == 2
    assert "No label has the id of any prediction" in run.err


def test_a_stray_label_gets_a_cure_that_works(watch, log):
    labels = log().select("id", y=pl.when(ID > 0).then("y").otherwise(0.5))
    refused = watch(log(), labels=labels).err
    assert "NULLIF" in refused
    assert "--where" not in refused
    assert watch(log(), "--outcome NULLIF(y,0.5)", labels).n == 2_799


def test_only_events_are_reported(watch, log):
    rows, events = log().drop("y"), log().filter(OUTCOME == 1).select("id", "y")
    unsure = watch(rows, "--check", events)
    assert (unsure.code, unsure.alarm, len(unsure.inconclusive)) == (3, False, 4)
    assert unsure.whole["cases"] == [700] * 4
    sure = watch(rows, "--check --missing-means-no", events)
    assert (sure.code, sure.tracks) == (0, watch(log()).tracks)


def test_without_outcomes_all_is_pending_and_drift_shows(watch, log):
    rows = log().drop("y").with_columns(p=pl.col("p") ** (1 + ID // 2_100))
    run = watch(rows, "--check --missing-means-no -o page.html")
    assert (run.code, run.periods, len(run.pending)) == (3, [], 4)
    assert run.drift["mean_now"] < run.drift["mean_before"] - 0.05


def test_unusable_rows_are_counted_in_every_output(watch, log, tmp_path):
    rows = log().with_columns(
        t=pl.when(ID > 1).then(TIME), p=pl.when(ID != 9).then("p"), w=ID % 100
    )
    options = "--count w --where id<2790 -o page.html"
    assert watch(rows, options).left_out == {
        "excluded by --where": 10,
        "with no forecast": 1,
        "with no time": 2,
        "with a weight or count of 0": 27,
    }
    assert "2 rows with no time" in watch(rows, options, as_json=False).out
    assert "2 rows with no time" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_label_times_hold_labels_back_and_describe_their_delay(watch, log):
    rows = log().with_columns(seen=TIME + pl.duration(days=10 - 8 * OUTCOME))
    run = watch(rows, "--label-time seen")
    assert [(d["delay"], d["observed"]) for d in run.delays] == [
        ("1 to under 3 days", 1),
        ("7 to under 14 days", 0),
    ]
    assert (run.alarm, run.n) == (False, 2_800)
    assert "never raises an alarm" in watch(rows, "--label-time seen", as_json=False).out
    early = watch(rows, "--label-time seen --as-of 2026-02-02")
    late = int((rows["seen"].to_numpy() > np.datetime64("2026-02-02")).sum())
    assert early.left_out == {"of labels dated after --as-of": late}
    assert (early.alarm, early.n) == (False, 2_800 - late)


def test_logits_and_missing_groups(watch, log):
    rows = log().with_columns(z=logit(log()["p"].to_numpy()), g=pl.when(ID % 3 > 0).then(ID % 3))
    run = watch(rows, "--logit z --by g")
    assert run.whole["predicted"] == pytest.approx(watch(rows).whole["predicted"])
    assert [track["where"] for track in run.tracks[1:]] == [{"g": "1"}, {"g": "2"}, {"g": None}]


@pytest.mark.parametrize("option", ["--prob", "--logit"])
def test_many_classes(watch, log, option):
    many, names = cal.simulate_classes(2_800, 3, confidence=3), ["home", "draw", "away"]
    values = many.forecast if option == "--prob" else np.log(many.forecast)
    rows = log().select("id", "t").hstack(pl.DataFrame(values, names))
    labels = pl.DataFrame({"id": rows["id"], "y": np.array(names)[many.outcome]}).slice(5)
    assert len(watch(rows, f"{option} home,draw,away").pending) == 4
    run = watch(
        rows, f"{option} home,draw,away --label-time at", labels.with_columns(at=rows["t"].max())
    )
    assert (run.alarm, run.n) == (True, 2_795)
    assert [track["where"]["forecast of class"] for track in run.tracks[1:]] == names


def test_public_data(data, capsys):
    people = data / "employment"
    files = [str(people / "analysis.pq"), "--labels", str(people / "labels.pq")]
    assert main(["monitor", *files, "--id", "id", "--outcome", "employed", "--time", "year"]) == 0
    assert "208,892 labelled cases" in capsys.readouterr().out
    options = "--prob elo_prob1 --outcome result1 --where result1!=0.5 --time season --every 1"
    assert main(["monitor", str(data / "nfl_elo.csv"), *options.split()]) == 0
    assert "16,494 labelled cases" in capsys.readouterr().out
