"""The process in which candidates are built and run. It gets plans and arrays, never code."""
