"""Reading and writing ELF files, fatbins, wheels and archives."""
