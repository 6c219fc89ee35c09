"""Which OpenCL devices there are, what they can do, and what they are called."""
