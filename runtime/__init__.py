"""From object code to a call on numpy arrays: linking, memory layouts, overlap and allocation."""
