"""Decides which GPUs and indexes a package fits. It imports nothing else of cubake."""
