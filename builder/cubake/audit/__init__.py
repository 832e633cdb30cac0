"""The stage that examines an artifact without running it."""
