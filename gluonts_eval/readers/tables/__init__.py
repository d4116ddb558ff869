"""Long tables of forecasts, as other libraries write them."""
