"""These scripts run in a check's sandbox, on any supported Python, and cannot import cubake."""
