"""What the rows suggest that the user did not declare."""
