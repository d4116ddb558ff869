"""Faster ways to run GluonTS's networks, each used only where it gives the same forecasts."""
