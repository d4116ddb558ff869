"""What accuracy is measured in."""
