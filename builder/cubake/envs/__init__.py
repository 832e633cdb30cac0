"""Reads and writes lock files, and installs the conda and Python environments that they pin."""
