"""The larger ops that networks are made of. They are declared from outside the engine."""
