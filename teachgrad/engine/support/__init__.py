"""The part of the engine to trust. A reader who wants the calculus can skip all of it.

Numbers     data, storage, staleness
Checks      errors, checks, arguments, failures, backprop
Corners     corners (a ** b), branches (where), user_ops
Speed       fast, freeing
Other code  declaration, edges, modes, habits, signatures, copying
"""
