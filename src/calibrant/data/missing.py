"""The ways in which people write that a value is missing."""

# No one uses these as a name, so they are missing even in a column of names.
NEVER_A_NAME = frozenset({"", "NULL", "null", "NaN", "nan", "N/A", "n/a", "#N/A", "<NA>", "\\N"})
# These, in any letter case, are missing among numbers, dates and outcomes.
MISSING = frozenset(
    {*map(str.lower, NEVER_A_NAME), "na", "n.a.", "none", "nat", ".", "?"}
    | {"-", "--", "\N{EN DASH}", "\N{EM DASH}"}
)
