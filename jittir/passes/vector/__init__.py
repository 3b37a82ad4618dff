"""The parts of the vectorizer: tiles of stores, their values as vectors, and the shuffles that feed them."""
