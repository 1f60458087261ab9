"""Charts of learning, drawn by matplotlib."""
