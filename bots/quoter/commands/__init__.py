"""The quoter's own commands, beside those that every bot gets."""
