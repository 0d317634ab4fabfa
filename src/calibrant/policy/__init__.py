"""Calibrators and decision rules as plain data, to save, apply and export."""
