"""Holds the logic of each command. Its options and its terminal output are in `cubake.cli`."""
