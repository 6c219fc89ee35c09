"""Tunes on many devices at once: this machine's, or those of a Dask cluster.

Each busy device has an agent, a process that runs the tuning loop. Agents ask the client for
every read and write, so only the client touches the database.
"""
