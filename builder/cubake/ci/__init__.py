"""Workflows for CI systems."""
