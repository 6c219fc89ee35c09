"""CSV files: lists of shapes, recorded spaces and results."""
