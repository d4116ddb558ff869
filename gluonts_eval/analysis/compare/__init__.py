"""The `compare` verb."""
