"""The bots that ship with botkit. Each uses only its public names."""
