"""From a PrimFunc to something to call.

caller          the callable, and the Python path of a call; `chain` puts native entries in front of that
family          picks the variant that a call needs; `specialization` compiles in short sizes and flips
variant         one compilation, which `explain` sums up
"""
