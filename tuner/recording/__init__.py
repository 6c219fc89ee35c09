"""Records the launches of any OpenCL program, and runs it with the winners in their place."""
