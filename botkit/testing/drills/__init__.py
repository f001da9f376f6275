"""Drills: the production bot, seeded faults, and checkers that stand outside it."""
