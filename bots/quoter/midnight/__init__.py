"""Morpho Midnight's maths and wire formats, with no I/O."""
