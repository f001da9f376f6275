"""A bot that keeps one offer at a markup over a price feed."""
