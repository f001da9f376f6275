"""Getting transactions mined: the Sender, its pure decisions, fees and signers."""
