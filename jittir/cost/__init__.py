"""The cost model. It chooses between equivalent programs, so no result depends on it."""
