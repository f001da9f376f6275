"""Programs for working on botkit. They are not part of the wheel."""
