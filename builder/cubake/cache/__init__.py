"""The cache folder: its locks, finished jobs, compile history and pruning."""
