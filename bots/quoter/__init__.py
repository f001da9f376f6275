"""A market maker for Morpho Midnight."""
