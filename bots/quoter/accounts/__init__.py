"""The maker's accounts: every fill, what it holds and has earned, and the report on those."""
