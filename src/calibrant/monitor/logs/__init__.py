"""The monitor's logs of predictions and of labels, and their join."""
