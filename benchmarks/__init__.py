"""Measurements and simulation studies. `make bench` runs them and writes their tables into docs/."""
