"""Traced forms of calls into OpenCV, Pillow and SciPy. jittir imports none of them: see `trace/forms.py`."""
