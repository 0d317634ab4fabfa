"""More rows than memory holds: batches of them, summed into tallies that add."""
