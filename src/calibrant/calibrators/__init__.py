"""Maps from forecasts to calibrated probabilities."""
