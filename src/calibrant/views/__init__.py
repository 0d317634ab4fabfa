"""Results as charts, pages and terminal text. Views compute no statistics."""
