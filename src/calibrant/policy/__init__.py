"""A fitted calibrator and a decision rule, ready to be saved, applied and exported."""

from calibrant.policy.policy import Policy, load

__all__ = ["Policy", "load"]
