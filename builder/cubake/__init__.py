"""Reproducible packages for GPU software. The public interface is the `cubake` command."""

__version__ = "0.2.0"
