"""Reads and writes file formats: ELF, fatbins, wheels, conda packages, images and archives."""
