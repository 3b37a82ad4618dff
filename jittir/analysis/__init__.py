"""Questions about IR that several passes ask, and the canonical forms and traversals that they share."""
