"""All handling of OpenCL C text: includes, macros, signatures, hashes and rewriting."""
