"""Manages the cache folder: its file locks, finished jobs, build history and pruning."""
