"""Excel workbooks, read as text like CSV."""

import lzma
import zipfile
import zlib

import fastexcel
import polars as pl

from calibrant.core.errors import InputError, is_panic
from calibrant.tables.files.part import HEADER_SEARCH_ROWS, Part, find_header, fold, title_notices
from calibrant.tables.files.workbook_bounds import check_workbook
from calibrant.tables.wording import choices, shell_word, shown

# zipfile raises the last for a password, and for a method of compression that it lacks.
_DAMAGE = (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, RuntimeError)


def read_workbook(data: bytes, source: str, sheet: str | None) -> Part:
    """Read the sheet named, or the only one that holds a table."""
    try:
        check_workbook(data, source)
        return _read(fastexcel.read_excel(data), source, sheet)
    except BaseException as error:
        if not (isinstance(error, _DAMAGE) or is_panic(error)):
            raise
        raise InputError(
            f"{source} is a zip archive but not a sound xlsx workbook. Unzip it, or save it again."
        ) from error


def _read(book: fastexcel.ExcelReader, source: str, sheet: str | None) -> Part:
    if not book.sheet_names:
        raise InputError(f"{source} has no sheets. Save it again, or as CSV.")
    name = _only_table(book, source) if sheet is None else _named(book, source, sheet)
    cells = _cells(book, name)
    filled = pl.zeros(len(cells), pl.Boolean, eager=True)
    for column in cells:
        if column.null_count() < len(column):
            filled |= column.str.strip_chars() != ""
    rows = filled.arg_true()
    if len(rows) < 2:
        raise InputError(f"Sheet {shown(name)} of {source} has no rows under a header.")
    head = [[cell or "" for cell in row] for row in cells[rows[:HEADER_SEARCH_ROWS]].rows()]
    header = find_header(head)
    body = rows[header + 1 :]
    notices = title_notices(source, head[:header])
    if sheet is None and len(book.sheet_names) > 1:
        notices = (f"Read sheet {shown(name)} of {source}.", *notices)
    names = [cell.strip() for cell in head[header]]
    return Part(source, names, cells[body].lazy(), (body + 1).to_list(), "row", notices)


def _named(book: fastexcel.ExcelReader, source: str, sheet: str) -> str:
    for name in book.sheet_names:
        if fold(name) == fold(sheet):
            return name
    raise InputError(
        f"{source} has no sheet {shown(sheet)}. {choices('sheets', book.sheet_names, sheet)}"
    )


def _only_table(book: fastexcel.ExcelReader, source: str) -> str:
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    sheets = (book.load_sheet(name, dtypes="string") for name in book.sheet_names)
    tables = [s.name for s in sheets if s.visible == "visible" and s.width > 1 and s.height > 0]
    if len(tables) == 1:
        return tables[0]
    raise InputError(
        f"Say which sheet of {source} to read. {choices('sheets', book.sheet_names)} "
        f"For example: --sheet {shell_word((tables or book.sheet_names)[0])}"
    )


def _cells(book: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    """Read every cell from row 1 as text, with numbers in full and dates without midnight."""
    texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    # Column by column, since the time to plan one query grows with the square of its width.
    return pl.DataFrame(list(map(_in_full, texts, numbers)))


def _in_full(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    if texts.null_count() == len(texts):
        return texts
    # fastexcel rounds a number to nine decimals when it writes it as text.
    is_rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    without_midnight = texts.str.replace(r"^([\d-]{10}) 00:00:00$", "$1")
    return numbers.cast(pl.String).zip_with(is_rounded, without_midnight)
