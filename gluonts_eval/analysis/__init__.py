"""The verbs: a file each, with its result."""
