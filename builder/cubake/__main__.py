"""`python -m cubake`."""

from cubake.cli.main import main

main()
