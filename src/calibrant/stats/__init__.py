"""Formulas: scores, intervals, tests and curves that respect weights, counts and clusters."""
