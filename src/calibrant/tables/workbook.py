"""Excel workbooks, read as text like CSV."""

import io
import zipfile

import fastexcel
import polars as pl

from calibrant.core.errors import InputError
from calibrant.tables.limits import check_size
from calibrant.tables.part import HEADER_SEARCH_ROWS, Part, find_header, fold, title_notices
from calibrant.tables.wording import choices, shell_word, shown


def read_workbook(data: bytes, source: str, sheet: str | None) -> Part:
    """Read the sheet named, or the only one that holds a table."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_size(source, sum(member.file_size for member in archive.infolist()))
        book = fastexcel.read_excel(data)
    except (zipfile.BadZipFile, fastexcel.FastExcelError) as error:
        raise InputError(
            f"{source} is a zip archive but not a sound xlsx workbook. Unzip it, or save it again."
        ) from error
    name = _only_table(book, source) if sheet is None else _named(book, source, sheet)
    cells = _cells(book, name)
    filled = pl.any_horizontal(False, pl.all().str.strip_chars() != "").fill_null(False)
    rows = cells.with_columns(filled=filled)["filled"].arg_true()
    if len(rows) < 2:
        raise InputError(f"Sheet {shown(name)} of {source} has no rows under a header.")
    head = cells[rows[:HEADER_SEARCH_ROWS]].fill_null("").rows()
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
    # fastexcel rounds a number to nine decimals when it writes it as text.
    return texts.with_columns(
        pl.when(pl.col(number.name).cast(pl.Float64, strict=False) != number)
        .then(number.cast(pl.String))
        .otherwise(pl.col(number.name).str.replace(r"^([\d-]{10}) 00:00:00$", "$1"))
        for number in numbers
    )
