"""Talks to download servers, container registries and GitHub, with the user's own settings."""
