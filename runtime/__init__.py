"""From object code to a call on numpy arrays: linking, the disk cache, strides, allocation and threads."""
