"""What the compiler raises: `CompileError` for users, `Refusal` and `Raised` between its own layers."""

from __future__ import annotations

import difflib
import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

_SHOWN_IN_FULL = 10  # of a program's refusals; the rest get a line each


@dataclass(eq=False, slots=True)
class Call:
    """One call of a layer, whose `name` is its path in the model and `kind` its class, or of a function."""

    caller: Call | None
    name: str
    kind: str = ""
    depth: int = field(init=False)

    def __post_init__(self) -> None:
        self.depth = self.caller.depth + 1 if self.caller else 1


@dataclass(frozen=True)
class Location:
    """A place in the user's source. `column` counts characters from 0."""

    filename: str
    lineno: int
    column: int = 0
    function: str = ""
    text: str = ""
    call: Call | None = field(default=None, compare=False, repr=False)  # of a node: the innermost one that made it

    def __str__(self) -> str:
        return f"{PurePath(self.filename).name}:{self.lineno}"


class CompileError(Exception):
    """The program cannot be compiled. `filename` and `lineno` name the innermost line of the user's own code.

    `others` are the further refusals in the same program, as far as they could be found.
    """

    def __init__(
        self, cause: str, stack: Sequence[Location] = (), hint: str | None = None, others: Sequence[CompileError] = ()
    ) -> None:
        super().__init__(cause, tuple(stack), hint)
        self.others = tuple(others)
        self._cause, self._stack, self._hint = cause, tuple(stack), hint  # the stack is innermost first
        self.filename = stack[0].filename if stack else None
        self.lineno = stack[0].lineno if stack else None

    def __str__(self) -> str:
        if not self._stack:
            lines = [self._cause]
        else:
            place, *callers = self._stack
            lines = [f"{place}: {self._cause}", *_excerpt(place), *_call_chain(callers)]
        if self._hint:
            lines.append(f"  hint: {self._hint}")
        lines += [f"\n{other}" for other in self.others[: _SHOWN_IN_FULL - 1]]
        if rest := self.others[_SHOWN_IN_FULL - 1 :]:
            lines += ["", *(str(other).partition("\n")[0] for other in rest)]
        if self.others:
            lines.append(f"\n{1 + len(self.others)} refusals")
        return "\n".join(lines)


def _excerpt(place: Location) -> list[str]:
    if not place.text:
        return []
    indent = len(place.text[: place.column].expandtabs(4))
    return [f"{place.lineno:5} | {place.text.expandtabs(4).rstrip()}", f"{'':5} | {' ' * indent}^"]


def _call_chain(callers: Sequence[Location]) -> list[str]:
    lines = [f"  called from {caller}, in {caller.function}" for caller in callers]
    if len(lines) > 8:
        lines[4:-3] = [f"  ... {len(lines) - 7} more calls"]
    return lines


class CompileWarning(UserWarning):
    """The graph was built, but is narrower or less precise than the Python."""


class Refusal(Exception):
    """Valid Python that has no graph. The parser adds the user's line and reports it as a `CompileError`.

    `remedies` name slower treatments, the likeliest first, with which another attempt may get further.
    """

    def __init__(
        self, cause: str, hint: str | None = None, stack: Sequence[Location] = (), remedies: Sequence[Hashable] = ()
    ) -> None:
        super().__init__(cause)
        self.cause, self.hint, self.stack, self.remedies = cause, hint, tuple(stack), list(remedies)
        self.others: Sequence[Refusal] = ()


class Raised(Exception):
    """Python itself would raise `exception` here, on every input that gets this far.

    The program's own handlers may catch it. Under a run-time condition it becomes a run-time check, and anywhere else a
    `CompileError`. Any other exception inside the compiler is a fault of ours, and is never taken for the program's.
    """

    def __init__(self, exception: BaseException, deliberate: bool = False, doubt: str | None = None) -> None:
        super().__init__(exception)
        self.exception = exception
        self.doubt = doubt  # what Python may do instead. The program must then not catch it
        self.deliberate = deliberate  # from a `raise` or an `assert`
        self.stack: tuple[Location, ...] = ()

    def refuse_if_doubtful(self) -> None:
        if self.doubt is not None:
            raise Refusal(str(self.exception), self.doubt, self.stack)


def suggestion(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """`; did you mean ...?`, or nothing."""
    spellings = {choice.lower(): choice for choice in known}
    near = difflib.get_close_matches(name.lower(), spellings, 1, cutoff)
    return f"; did you mean `{spellings[near[0]]}`?" if near else ""


class _WhileQuiet:
    """In a filter of `warnings`, in place of a pattern: it matches in the thread that is inside `quietly`."""

    def match(self, text: str) -> bool:
        return _QUIET.get()


_QUIET: ContextVar[bool] = ContextVar("quiet", default=False)
_QUIET_FILTER = ("ignore", _WhileQuiet(), Warning, None, 0)


@contextmanager
def quietly() -> Iterator[None]:
    """Drop this thread's warnings. `warnings.catch_warnings` would swap the filters of all threads."""
    filters: Any = warnings.filters
    token = _QUIET.set(True)
    filters.insert(0, _QUIET_FILTER)
    try:
        yield
    finally:
        _QUIET.reset(token)
        with suppress(ValueError):  # another thread has reset the filters
            filters.remove(_QUIET_FILTER)
