"""Turns recipes into jobs. Planning starts no compiler and uses no network."""
