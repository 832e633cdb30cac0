"""The file formats that people write, and their errors."""
