"""cubake's speed and memory, as ratios to its peers measured in one run."""
