"""The validated rows that `audit`, `compare`, `decide` and `fit` take from files."""
