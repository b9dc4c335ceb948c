"""Means of skewed values, such as revenue a visitor, which are too far from normal for `Adaptive`.

A unit's s² is low exactly when its mean is, so weights that depend on it bias the centre, and a
prior that learns its shape takes a few lucky units for winners. Values that are never negative are
therefore fitted in two parts (`two_part.py`). Other skewed values get a pooled variance and a
normal prior, which is the credibility model of Bühlmann and Straub (`prior.py`).
"""
