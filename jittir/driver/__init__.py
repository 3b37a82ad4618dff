"""From a function to something to call.

kernel          what users hold
caller          the way of a call, through Python or a native entry
family          which variant a call needs; `specialization` compiles in what pays
variant         one compilation, which `explain` sums up
"""
