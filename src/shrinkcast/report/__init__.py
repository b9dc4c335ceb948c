"""Showing a result: plots, the one-page report and notebook displays."""
