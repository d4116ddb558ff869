"""The `benchmark` verb."""
