"""Defines each command's options and help, and writes all terminal output."""
