"""All that a library may know of the parser. import-linter keeps libraries out of the other modules.

Most of it is the `Interpreter`. Types are imported by name, and functions are used as `parser.lookup(vm, ...)` after
`from py2onnx.parser import interface as parser`.
"""

from py2onnx.parser.call_paths import Layers
from py2onnx.parser.flow.branches import collapse, decided, deciding, fork, narrow, rename
from py2onnx.parser.flow.loops import UNROLLING
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.lists import item_types, lists
from py2onnx.parser.lists.column_ops import stacked as stack_column
from py2onnx.parser.lists.item_aliases import EXACT_ALIASES, forbid_writes
from py2onnx.parser.lists.item_aliases import new as new_pool
from py2onnx.parser.lists.write_through import with_new_numbers
from py2onnx.parser.registry import DECLINE, Hook, Implementation, Registry
from py2onnx.parser.state import arrays, orders
from py2onnx.parser.state.argument_orders import decides_sharing, decides_value
from py2onnx.parser.state.frames import Exit, Outcome
from py2onnx.parser.state.heap import CONTAINERS, DEAD, UNBOUND, Cell, Marker, State
from py2onnx.parser.state.retention import Retention, here
from py2onnx.parser.state.value_kinds import blank, constant_key, describe, parts, rebuild
from py2onnx.parser.state.values import (
    DTYPES,
    Array,
    BoundMethod,
    Choice,
    Closure,
    Composite,
    Conflict,
    Order,
    PyValue,
    Range,
    Rows,
    StandInTuple,
    Super,
    Text,
    Undecided,
    is_number,
    make_tuple,
)
from py2onnx.parser.state.watchers import Watcher
from py2onnx.parser.syntax.attributes import assign as assign_attribute
from py2onnx.parser.syntax.attributes import assign_plainly, bind, get_once, get_plainly, lookup
from py2onnx.parser.syntax.calls import name_of
from py2onnx.parser.syntax.classes import allocate, construct, set_exception_arguments
from py2onnx.parser.syntax.consumers import picked_index, unpacked_count
from py2onnx.parser.syntax.exceptions import SKIP_BODY, catching
from py2onnx.parser.syntax.generators import Generator
from py2onnx.parser.syntax.iteration import (
    DONE,
    Cursor,
    Indexed,
    Iterator,
    Site,
    for_each,
    indexed,
    iterate,
    range_length,
    step,
    unpack,
)
from py2onnx.parser.syntax.operators import SYMBOLS, contains, identical, matches, negate, search, special, unary

__all__ = [
    # The interpreter, and what a library tells it
    "DECLINE", "Hook", "Implementation", "Interpreter", "Layers", "Registry",
    # Values and their state
    "Array", "BoundMethod", "CONTAINERS", "Cell", "Choice", "Closure", "Composite", "Conflict", "DEAD", "DTYPES",
    "Exit", "Marker", "Order", "Outcome", "PyValue", "Range", "Retention", "Rows", "StandInTuple", "State", "Super",
    "Text", "UNBOUND", "Undecided", "Watcher", "arrays", "blank", "constant_key", "decides_sharing",
    "decides_value", "describe", "here", "is_number", "make_tuple", "orders",
    "picked_index", "unpacked_count", "parts", "rebuild",
    # Lists of run-time length
    "EXACT_ALIASES", "forbid_writes", "item_types", "lists", "new_pool", "stack_column", "with_new_numbers",
    # Branches and loops
    "UNROLLING", "collapse", "decided", "deciding", "fork", "narrow", "rename",
    # The language's protocols: attributes, operators, calls, iteration
    "Cursor", "DONE", "Generator", "Indexed", "Iterator", "SKIP_BODY", "SYMBOLS", "Site", "allocate",
    "assign_attribute", "assign_plainly", "bind", "catching", "construct", "contains", "for_each", "get_once",
    "get_plainly", "identical", "indexed", "iterate", "lookup", "matches", "name_of", "negate", "range_length",
    "search", "set_exception_arguments", "special", "step", "unary", "unpack",
]  # fmt: skip
