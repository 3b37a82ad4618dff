"""Turns a saved run into a report: `runs` reads it, `sections` and `plots` show it, `pages` writes it."""
