"""Files that other programs read and write: shape lists and exported records."""
