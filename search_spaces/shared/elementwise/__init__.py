"""What the families binary and prelu share: their layouts and their algorithms."""
