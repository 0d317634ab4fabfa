import gc
import os
from pathlib import Path

import polars as pl
import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    # Searching the imported libraries for garbage, again and again, would take a tenth of the run.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def data():
    """The folder of public forecasts, which the repository does not hold."""
    folder = Path(os.environ.get("CALIBRANT_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data is absent; set CALIBRANT_DATA to its folder")
    return folder


@pytest.fixture(scope="session")
def public(data):
    return lambda name: pl.read_csv(data / name, null_values="NA", infer_schema_length=None)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
