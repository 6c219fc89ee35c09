"""conftest.py puts this folder on PYTHONPATH, so every Python process of a test runs this first."""

import controlled_workers

controlled_workers.install()
