"""The SQLite record of trials and winners."""
