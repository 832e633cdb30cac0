"""Formats build and test results for people and CI systems, as HTML, Markdown and JUnit XML."""
