"""The audit stage examines an artifact's binaries and metadata without running them."""
