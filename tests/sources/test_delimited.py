import csv
import gzip
import io
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calibrant.sources.table import open_table

PLAIN = "prob,y,city\n0.25,0,Zürich\n0.75,1,Köln\n"
SAME_TABLE = {
    "plain": PLAIN,
    "no last line end": PLAIN.strip(),
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "declared separator": "sep=;\n" + PLAIN.replace(",", ";"),
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "BOM": PLAIN.encode("utf-8-sig"),
    "UTF-16": PLAIN.encode("utf-16"),
    "cp1252": PLAIN.encode("cp1252"),
    "gzip": gzip.compress(PLAIN.encode()),
    "titles": "Churn model\nExported, 2024-01-31\n\n" + PLAIN,
    "padded title": "Churn model,,\n,,\n" + PLAIN,
    "comma in title": "Final, checked\n" + PLAIN.replace(",", ";").replace(".", ","),
    "empty rows": "\n" + PLAIN.replace("\n", "\n\n,,\n"),
    "spaces": PLAIN.replace(",", " , "),
    "spaces round quotes": 'prob, y, city\n0.25, 0, "Zürich" \n"0.75" ,1, "Köln"\n',
    "capitals": PLAIN.replace("prob,y,city", "PROB,Y,City"),
    "separators at the end": PLAIN.replace("ch\n", "ch,,\n"),
    "row labels": ",prob,y,city\n0,0.25,0,Zürich\n1,0.75,1,Köln\n",
    "unused repeated name": "n,prob,y,city,n\n0,0.25,0,Zürich,1\n1,0.75,1,Köln,2\n",
}


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_ways_of_saving_give_the_same_rows(read, content):
    rows = read(content, by=("city",))
    assert [p.tolist() for p in rows.forecasts.values()] == [[0.25, 0.75]]
    assert rows.outcome.tolist() == [False, True]
    assert [city.to_list() for city in rows.by.values()] == [["Zürich", "Köln"]]
    assert rows.left_out == ()


def test_title_rows_are_noticed(read):
    assert "Skipped 2 rows above the header of data.csv." in read(SAME_TABLE["titles"]).notices


def test_a_guessed_encoding_is_noticed(read):
    assert "as Windows-1252" in read(SAME_TABLE["cp1252"]).notices[0]


def test_a_late_value_sets_the_type(read):
    rows = read("prob,y\n" + "0,0\n1,1\n" * 30_000 + "0.7,1\n")
    assert rows.forecasts["prob"][-1] == 0.7


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0.5,1", "Line 203 of data.csv has 2 values, but the header has 3"),
        ("0,5,1,a", "Line 203 of data.csv has 4 values"),
        ("0.5,1\n0.5,1,a,b", "Line 203 of data.csv has 2 values"),
        ('0.5,1,"open', "Line 203 of data.csv has a quote"),
    ],
)
def test_a_broken_row_is_refused_even_in_unused_columns(refusal, row, message):
    assert message in refusal("prob,y,note\n" + "0.5,1,a\n" * 201 + row + "\n0.5,1,a\n")


def test_unquoted_decimal_commas_between_commas_are_refused(refusal):
    assert "Line 2 of data.csv has 3 values" in refusal("prob,y\n0,1,1\n0,0,1\n")


def test_line_numbers_count_titles_empty_rows_and_line_breaks(refusal):
    content = 'sep=,\nTitle\n\nprob,y,note\n0.5,1,"two\nlines"\n\nhigh,0,5" disk\n'
    assert "'high' (line 8)" in refusal(content)


def test_a_repeated_name_is_refused(refusal):
    assert "2 columns called 'prob'" in refusal("prob,prob,y\n0.1,0.2,1\n")


@pytest.mark.parametrize("content", ["", "\n\n", "prob,y\n"])
def test_no_rows(refusal, content):
    assert "has no rows" in refusal(content)


def test_too_many_columns(refusal):
    assert "more than 20,000 columns" in refusal("a," * 20_000 + "a\n" + "1," * 20_000 + "1\n")


@settings(deadline=None, database=None, derandomize=True)
@given(
    notes=st.lists(st.text('ab1,;|\t"\n', max_size=6), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back(notes, separator, quoting):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerows([["prob", "note", "y"], *([0.5, note, 1] for note in notes)])
    Path("data.csv").write_text(text.getvalue())
    (part,) = open_table(["data.csv"]).parts
    assert part.names == ["prob", "note", "y"]
    assert part.frame.collect().fill_null("").rows() == [("0.5", note, "1") for note in notes]


def table_of(content):
    Path("data.csv").write_text(content)
    table = open_table(["data.csv"])
    return {name: table.values(name).to_list() for name in table.names}


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ('"","prob",""\n"a",0.5,1\n"b",0.2,0\n', ["column_1", "prob", "column_3"]),
        ('"","prob",""\n"a",0.5,"yes"\n"b",NA,"no"\n', ["column_1", "prob", "column_3"]),
        ("name,2023,prob,y\na,1,0.5,1\nb,NA,NA,NA\n", ["name", "2023", "prob", "y"]),
        ("name,2023,prob,y\nb,NA,NA,NA\na,1,0.5,1\n", ["name", "2023", "prob", "y"]),
        ("name,2023,prob\na,1,0.5\nb,gone,gone\n", ["name", "2023", "prob"]),
        ("Title\n0,1,2\n0.2,0.8,1\n0.3,0.7,0\n", ["0", "1", "2"]),
        ('"my prob" "y"\n"1" 0.5 1\n"2" NA 0\n', ["column_1", "my prob", "y"]),
        ('"city" "prob"\n"a" "Rome, NY" 0,5\n"b" "Oslo" 0,2\n', ["column_1", "city", "prob"]),
        ('"prob","y"\n"1",0.5,1\n"2",0.2,0\n', ["column_1", "prob", "y"]),
        ("prob\ty\n1\t0.5\t1\n2\t0.2\t0\n", ["column_1", "prob", "y"]),
        ("prob y\n0.5 1\n0.2 0\n", ["prob", "y"]),
        ("my prob\n0.5\n0.2\n", ["my prob"]),
    ],
)
def test_the_header_is_found(content, names):
    table = table_of(content)
    assert list(table) == names
    assert len(table[names[0]]) == 2


@pytest.mark.parametrize("separator", ["\t", ","])
def test_stray_quotes_do_not_swallow_rows(refusal, separator):
    content = 'prob,y,note\n0.1,0,a\n0.2,1,"big\n0.3,0,b\n0.4,1,5 inch"\n'.replace(",", separator)
    assert "Line 3 of data.csv has a quote that closes on line 5" in refusal(content)


@pytest.mark.parametrize("note", ["two\nlines", "a, b, c\nd, e, f", "a\tb\nc"])
@pytest.mark.parametrize("separator", ["\t", ","])
def test_a_quoted_value_may_have_several_lines(note, separator):
    for row in ([f'"{note}"', "0.5", "1"], ["0.5", "1", f'"{note}"']):
        names = ["note" if note in cell else cell + "s" for cell in row]
        assert table_of(f"{separator.join(names)}\n{separator.join(row)}\n")["note"] == [note]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_symbols_do_not_sway_the_encoding(encoding):
    names = ["±½", "µ€°", "Ã ™"] + ["\N{ZERO WIDTH SPACE}µ"] * (encoding != "cp1252")
    content = "prob,y,x\n" + "".join(f"0.5,1,{name}\n" for name in names)
    Path("data.csv").write_text(content, encoding)
    assert open_table(["data.csv"]).values("x").to_list() == names
