"""Runs jobs: resolves their inputs, has a worker build them, and records the results."""
