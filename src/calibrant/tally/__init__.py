"""More rows than memory holds, summed a batch at a time into tallies that add."""
