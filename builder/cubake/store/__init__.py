"""The cache: downloads, sources and finished artifacts."""
