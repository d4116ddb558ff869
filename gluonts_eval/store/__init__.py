"""What is kept on disk. docs/formats.md describes the formats."""
