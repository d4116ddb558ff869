"""The ways in: GluonTS's objects, arrays, tables of forecasts and price files."""
