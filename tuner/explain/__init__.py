"""Says how one configuration runs, and why it is no faster or not right."""
