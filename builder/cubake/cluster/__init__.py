"""Builds on a Dask cluster, where each job and each of nvcc's steps is a task."""
