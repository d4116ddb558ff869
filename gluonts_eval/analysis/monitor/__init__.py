"""The `monitor` verb."""
