"""The stage that builds and checks a job's container image."""
