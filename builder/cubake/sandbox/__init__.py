"""Runs commands in a sandbox that has fixed paths, no network and none of the host's files."""
