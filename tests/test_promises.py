"""A quick run of every statistical promise. `make promises` runs them in full."""

import pytest

from promises.__main__ import PROMISES


@pytest.mark.parametrize("promise", PROMISES, ids=lambda p: f"{p.claim}: {p.design}")
def test_promise(promise):
    runs = promise.runs // 16
    assert not promise.is_broken_by(promise.failures(runs), runs)
