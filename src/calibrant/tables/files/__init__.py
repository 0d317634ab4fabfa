"""File formats, told apart by their content and read whole or in batches."""
