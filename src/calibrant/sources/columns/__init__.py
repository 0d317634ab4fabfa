"""Finding the column that an option means, and converting its values."""
