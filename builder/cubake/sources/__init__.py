"""Fetches, lists and patches the files that a job is built from.

`fetch.py` chooses the module for each kind of source, so a new kind starts there.
"""
