"""From recipes to jobs. Starts no compiler and uses no network."""
