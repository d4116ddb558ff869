"""From separate series to a portfolio of them."""
