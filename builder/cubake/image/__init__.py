"""The stage that builds a job's container image and checks it."""
