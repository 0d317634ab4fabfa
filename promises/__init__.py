"""The statistical promises, each shown by seeded simulation with known truth."""
