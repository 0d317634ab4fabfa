"""Point estimates: formulas over a tally, and the public functions that call them."""
