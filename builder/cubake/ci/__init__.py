"""Generates the GitHub Actions workflow, and the matrix that assigns jobs to its runners."""
