"""Locks, and the conda and Python environments made from them."""
