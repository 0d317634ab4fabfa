"""Whole answers, as frozen results. The terminal, JSON and the report are views of them."""
