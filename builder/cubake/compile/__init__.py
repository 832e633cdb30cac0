"""The stage that runs a project's own build."""
