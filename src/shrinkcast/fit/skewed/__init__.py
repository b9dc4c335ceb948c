"""Means of skewed values, such as revenue a visitor, which are too far from normal for `Adaptive`.

A unit's s² is low exactly when its mean is, so weights that depend on it bias the centre. And a
prior that learns its shape takes a few lucky units for winners, and the others for all alike.
The credibility model of Bühlmann and Straub has neither fault, because it needs only two moments.
So it supplies the mean and variance of the true values. Each unit's posterior then joins a
log-normal prior with those moments to Wedderburn's quasi-likelihood for the variance φ μᵖ, where μ
is measured from the end of the values' short tail.
"""
