"""Validation, errors, bins and the logistic solver: what every other layer stands on."""
