"""Verdicts for groups, periods and their intersections."""
