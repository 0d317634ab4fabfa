"""pandas' Period columns, which Parquet holds as counts of their unit since 1970."""

import json

import polars as pl

from calibrant.core.errors import InputError

_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
_IN_MONTHS = {"M": 1, "Q": 3, "Y": 12, "A": 12}
_IN_MICROSECONDS = {"h": 3_600 * 10**6, "min": 60 * 10**6, "s": 10**6, "ms": 10**3, "us": 1}
# What pandas called some units before 2.2.
_FORMER = {"H": "h", "T": "min", "S": "s", "L": "ms", "U": "us"}


def from_periods(values: pl.Series) -> pl.Series:
    """Turn periods into the moments at which they start. Other columns pass through."""
    dtype = values.dtype
    if not isinstance(dtype, pl.Extension) or dtype.ext_name() != "pandas.period":
        return values
    frequency = str(json.loads(dtype.ext_metadata() or "{}").get("freq"))
    # A fiscal year, or a week, is named by where it ends.
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    counts = values.ext.storage()
    if unit in _IN_MONTHS:
        months = pl.lit(counts) * _IN_MONTHS[unit] + _MONTHS.index(end or "DEC") - 11
        return pl.select(pl.date(1970 + months // 12, months % 12 + 1, 1)).to_series()
    if unit == "W":
        unit, counts = "D", 7 * counts + _WEEKDAYS.index(end or "SUN") - 10
    if unit == "D":
        return counts.cast(pl.Date)
    if (length := _IN_MICROSECONDS.get(_FORMER.get(unit, unit))) is None:
        raise InputError(
            f"A column holds pandas periods of the frequency {frequency!r}, which cannot be read. "
            "Save it as dates, with .dt.to_timestamp()"
        )
    return (counts * length).cast(pl.Datetime("us"))
