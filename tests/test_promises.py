"""A quick run of every statistical promise. `make promises` runs them in full."""

from collections import defaultdict

import pytest

from promises.__main__ import PROMISES

CLAIMS = defaultdict(list)
for each in PROMISES:
    CLAIMS[each.claim, each.allowed].append(each)


@pytest.mark.parametrize(("claim", "allowed"), CLAIMS)
def test_promise(claim, allowed):
    """Each design gets a few runs, and a claim's designs are judged together as well as alone."""
    designs = CLAIMS[claim, allowed]
    runs = [max(design.runs // 100, 2) for design in designs]
    failures = [design.failures(own) for design, own in zip(designs, runs, strict=True)]
    assert not designs[0].is_broken_by(sum(failures), sum(runs))
    for design, failed, own in zip(designs, failures, runs, strict=True):
        assert not design.is_broken_by(failed, own), design.design
