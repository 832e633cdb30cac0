"""Reads and writes an output folder, which is `dist/` by default."""
