"""The scripts here write the stored values, and are not tests.

Even importing them would change mpmath's precision for every test that runs afterwards.
"""

collect_ignore_glob = ["make_*.py"]
