"""Records as a C++ header."""
