"""State: what a call writes outside itself, and a later call's result depends on.

The program is parsed from the model as it is. If that call changes a place whose old value it has read, the place is
made an input and the program is parsed again, until the inputs can hold whatever a call leaves behind. The places that
the result then depends on are the state.

places      where a call can leave something, and what those places are called
schemas     the values that a place holds from call to call, and the tensors that store them
carrying    one parse with such inputs and outputs
dependence  what a value depends on, and whether two are computed alike
search      the parses in turn
"""
