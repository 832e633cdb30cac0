"""Isolation: fixed paths, no network, nothing of the host."""
