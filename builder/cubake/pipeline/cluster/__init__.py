"""Running jobs on a Dask cluster, which only carries the client's requests to each worker."""
