from types import SimpleNamespace

import polars as pl
import pytest

from calibrant.core.errors import InputError
from calibrant.data.dataset import Arguments, cluster_key
from calibrant.sources.file_source import FileSource

_READING = "where", "sheet", "date_format", "command"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def read(tmp_path):
    """Read the text or bytes given as a file, or else the files that the options name."""

    def read(content=None, *, files=(), forecasts=(), outcome=None, weight=None, **options):
        if content is not None:
            data = content.encode() if isinstance(content, str) else content
            (tmp_path / "data.csv").write_bytes(data)
            files = ("data.csv",)
        reading = {key: options.pop(key) for key in _READING if key in options}
        notices = []
        arguments = Arguments(
            outcome, models=forecasts, sample_weight=weight, keep_clusters=True, **options
        )
        with FileSource(files, notices.append, **reading) as source:
            rows = source.read(arguments)
        groups = {
            name: pl.Series([values[code] for code in codes], strict=False)
            for name, (codes, values) in rows.groups.items()
        }
        clusters = {
            name: pl.Series(rows.extra[cluster_key(place)].tolist(), nan_to_null=True)
            for place, name in enumerate(options.get("cluster", ()))
        }
        return SimpleNamespace(
            **vars(rows) | {"cluster": clusters},
            forecasts=rows.models,
            by=groups,
            notices=tuple(notices),
        )

    return read


@pytest.fixture
def refusal(read):
    """Give the message with which reading fails."""

    def refusal(content=None, **options):
        with pytest.raises(InputError) as caught:
            read(content, **options)
        return str(caught.value)

    return refusal


@pytest.fixture
def with_column():
    """Make a sound file that has the values given in its column x."""
    return lambda *values: "prob\ty\tx\n" + "".join(f"0.5\t1\t{value}\n" for value in values)
