"""Programs that run inside the check's sandbox, on any supported Python."""
