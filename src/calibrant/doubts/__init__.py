"""Signs of what the user did not declare: dependent rows, and outcomes that were never seen."""
