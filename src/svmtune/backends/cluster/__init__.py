"""The back end that runs jobs on Dask's workers."""
