"""Saving what a fit learned as JSON, and loading it.

The file's keys are a stored format, which `docs/saved-priors.md` describes. They are written out
in `model_format.py` and `reader_format.py`, so that renaming an attribute does not change them.
"""
