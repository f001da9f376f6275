"""Following a chain's logs: the Follower, its cursor, and how it reads."""
