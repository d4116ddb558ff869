"""Draws tables and arrays. Importing any of these modules loads matplotlib."""
