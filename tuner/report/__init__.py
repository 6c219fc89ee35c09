"""One offline page about a database, and its trials for pandas and Optuna."""
