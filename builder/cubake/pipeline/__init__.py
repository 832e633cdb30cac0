"""The order of a job's stages, and the scheduling of jobs."""
