"""GluonTS's forecasts and datasets."""
