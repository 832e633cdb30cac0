"""Builds jobs on a Dask cluster. Dask only carries the client's requests to each worker."""
