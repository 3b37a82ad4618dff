"""Questions about IR that several passes ask. Nothing here rewrites a program."""
