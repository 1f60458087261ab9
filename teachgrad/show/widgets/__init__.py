"""Pictures that respond, with their JavaScript."""
