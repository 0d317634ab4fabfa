import pytest

from calibrant.core.errors import InputError
from calibrant.sources.request import Request
from calibrant.sources.rows.rows import read_rows


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def read(tmp_path):
    """Read the text or bytes given as a file, or else the files that the options name."""

    def read(content=None, *, files=(), **options):
        if content is not None:
            data = content.encode() if isinstance(content, str) else content
            (tmp_path / "data.csv").write_bytes(data)
            files = ("data.csv",)
        return read_rows(Request(files, **options))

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
