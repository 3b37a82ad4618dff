"""From a caller's arguments to a function's parameters: types, sizes, axes, overlap and `out=`."""
