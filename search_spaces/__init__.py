"""The built-in kernel families: each module with a `KERNEL` is one; the rest are shared."""
