"""Maps from forecasts to calibrated probabilities: one file a method."""
