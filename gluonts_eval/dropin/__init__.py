"""Drop-in replacements for GluonTS's evaluation API."""
