import pytest

from tests.policy import engines


@pytest.fixture(scope="session")
def postgres():
    with engines.postgres_server() as run:
        yield run


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def database(request):
    """A dialect, and a function that runs it."""
    if request.param == "postgres":
        return "postgres", request.getfixturevalue("postgres")
    return request.param, getattr(engines, f"run_{request.param}")
