"""Watching calibration over time, with alarms that stay valid however often they are checked."""
