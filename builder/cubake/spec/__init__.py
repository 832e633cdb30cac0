"""Reads and validates the files that people write: recipes, workspaces and toolchains."""
