"""Prices and bars from files, and returns and covariates from those."""
