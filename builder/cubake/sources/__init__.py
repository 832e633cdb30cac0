"""Fetches, lists and patches the files that a job is built from."""
