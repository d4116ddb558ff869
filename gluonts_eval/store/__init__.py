"""What is kept on disk. docs/runs.md describes the formats."""
