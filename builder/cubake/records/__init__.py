"""Defines the JSON files that cubake writes: manifests, test results and provenance."""
