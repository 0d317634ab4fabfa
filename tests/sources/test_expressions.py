from pathlib import Path

import pytest

from calibrant.sources.columns.expressions import needs_all_rows, select
from calibrant.sources.columns.groups import to_groups
from calibrant.sources.table import open_table

GAMES = """prob;y;result;day;region;rlz.C1;zip;home team;ok
0,1;1;0,5;31.12.1999;EU;1;007;a;TRUE
0,2;0;1;01.01.2000;NA;0;7;b;False
0,3;1;NA;15.06.2001; EU;1;8;O'Neil;true
"""


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("result != 0.5", [0.2]),
        ("result IS NULL", [0.3]),
        ("day >= '2000-01-01'", [0.2, 0.3]),
        ("day = DATE '2000-01-01'", [0.2]),
        ("day BETWEEN '1999-01-01' AND '2000-01-01' AND region = 'EU'", [0.1]),
        ("year(day) = 2001", [0.3]),
        ("region = 'NA'", [0.2]),
        ("REGION IN ('EU') AND Prob > 0.1", [0.3]),
        ("rlz.C1 = y AND rlz.c1 = 1", [0.1, 0.3]),
        ("zip = '007'", [0.1]),
        ("zip LIKE '0%'", [0.1]),
        ("zip > 7", [0.3]),
        ("\"home team\" = 'O''Neil'", [0.3]),
        ("NOT ok", [0.2]),
        ("ok", [0.1, 0.3]),
        ("y", [0.1, 0.3]),
    ],
)
def test_where(read, where, kept):
    rows = read(GAMES, where=where)
    assert rows.forecasts["prob"].tolist() == kept
    assert [gap.rows for gap in rows.left_out] == [3 - len(kept)]


def test_columns_may_be_computed(read):
    content = "score,truth,guess\n85,cat,cat\n40,cat,dog\n50,,dog\n"
    rows = read(content, forecasts=("score / 100",), outcome="truth = guess")
    assert rows.forecasts["score / 100"].tolist() == [0.85, 0.4]
    assert rows.outcome.tolist() == [True, False]


def test_lists_split_outside_parentheses_and_quotes(read):
    rows = read(GAMES, by=("region, left(zip, 1)", "region || ','"))
    assert list(rows.by) == ["region", "left(zip, 1)", "region || ','"]


def test_a_name_wins_over_a_list_or_an_expression(read):
    rows = read("prob;y;a,b;1-prob\n0.5;1;x;0.1\n", forecasts=("1-prob",), by=("a,b",))
    assert rows.forecasts["1-prob"].tolist() == [0.1]
    assert list(rows.by) == ["a,b"]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("regoin = 'EU'", "no column 'regoin'. Did you mean 'region'? The columns are 'prob', "),
        ("region = EU", "put it in single quotes"),
        ("y ok", "neither a column nor an SQL expression"),
        ("y = \udcff", "neither a column nor an SQL expression"),
        ("region > 3", "'region' holds text, such as 'EU' (line 2)"),
        ("region > '2000-01-01'", "not a date"),
        ("day > '01/02/2000'", "write one as '2024-01-31'"),
        ("prob", "not true or false"),
        ("prob > 1", "No rows are left"),
        ("(" * 21 + "ok" + ")" * 21, "past the limit"),
        ("ok AND " * 300 + "ok", "past the limit"),
    ],
)
def test_bad_conditions(refusal, where, message):
    assert message in refusal(GAMES, where=where)


def test_ambiguous_dates_are_not_compared(read, refusal, with_column):
    content, where = with_column("01/02/2024", "02/01/2024"), "x >= '2024-02-01'"
    assert "--date-format" in refusal(content, where=where)
    assert len(read(content, where=where, date_format="%d/%m/%Y").outcome) == 1


@pytest.mark.parametrize(
    ("text", "needs"),
    [
        ("home team", False),
        ("prob / 100", False),
        ("region IN ('EU') AND day > '2000-01-01'", False),
        ("y ok", False),
        ("prob / max(prob)", True),
        ("zip LIKE '0%' AND rlz.C1 > avg(rlz.C1)", True),
        ("rank() OVER (ORDER BY prob)", True),
    ],
)
def test_what_needs_all_rows(text, needs):
    Path("games.csv").write_text(GAMES)
    assert needs_all_rows(open_table(["games.csv"]), text) is needs


ANSWERS = """answer,truth,other,flag,ok,id,twin
4,4,4.0,true,true,9007199254740993,9007199254740993
5.0,5,6,false,true,9007199254740993,9007199254740992
unknown,6,unknown,unknown,true,unknown,1
NA,7,8,NA,false,NA,1
"""


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("answer = truth", [True, True, False, None]),
        ("truth == answer", [True, True, False, None]),
        ("answer != truth", [False, False, True, None]),
        ("NOT (truth + 0 <> answer)", [True, True, False, None]),
        ("trim(answer) = truth", [True, True, False, None]),
        ("answer IN (4, 6)", [True, False, False, None]),
        ("answer NOT IN (truth, 1)", [False, False, True, None]),
        ("truth IN (answer, 7)", [True, True, False, True]),
        ("answer = 'unknown' OR answer = truth", [True, True, True, None]),
        ("CASE WHEN answer = 5 THEN 1 ELSE 0 END", [0, 1, 0, 0]),
        ("answer = other", [True, False, True, False]),
        ("flag = ok", [True, False, False, None]),
        ("id = twin", [True, False, False, None]),
    ],
)
def test_a_word_among_numbers_equals_none_of_them(text, values):
    Path("answers.csv").write_text(ANSWERS)
    assert select(open_table(["answers.csv"]), "--outcome", text).values.to_list() == values


def test_names_alone_are_not_compared_with_a_number(refusal):
    assert "'region' holds text" in refusal(GAMES, where="region = 1")


@pytest.mark.parametrize(
    ("text", "groups"),
    [
        ("cast(zip as text)", ["007", "7", "8"]),
        ("y::text", ["1", "0", "1"]),
        ("right(zip, 1)", ["7", "7", "8"]),
        ('"rlz.C1"', [1, 0, 1]),
    ],
)
def test_computed_text_stays_text_as_a_group(text, groups):
    Path("games.csv").write_text(GAMES)
    assert to_groups(select(open_table(["games.csv"]), "--by", text)).to_list() == groups


def test_quarters_are_text_unless_used_as_dates(read, with_column):
    content = with_column("2023Q4", "2024Q1")
    for where in ("x >= '2024Q1'", "year(x) = 2024", "x >= '2024-01-01'"):
        assert len(read(content, where=where).outcome) == 1
