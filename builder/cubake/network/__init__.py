"""Clients for downloads, registries and GitHub, and the user's settings for them."""
