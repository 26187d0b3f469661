"""Output: colour and progress bars on a terminal, plain text in a pipe. Text is never read as markup."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO, TypeAlias, TypeVar

Span: TypeAlias = str | tuple[str, str]  # text, or text and a style of rich's
Line: TypeAlias = Sequence[Span]
T = TypeVar("T")


def plain(line: Line) -> str:
    return "".join(span if isinstance(span, str) else span[0] for span in line)


def _harmless(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def show(lines: Iterable[Line], stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    if not stream.isatty():
        for line in lines:
            text = plain(line)
            print(text if text.isprintable() else _harmless(text), file=stream)
        stream.flush()
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(file=stream, soft_wrap=True)
    for line in lines:
        spans = [(span, "") if isinstance(span, str) else span for span in line]
        console.print(Text.assemble(*((_harmless(text), style) for text, style in spans)))


def say(*line: Span) -> None:
    show([line])


def note(message: str) -> None:
    show([[("note: ", "bold cyan"), message]], sys.stderr)


def warn(message: str) -> None:
    show([[("warning: ", "bold yellow"), message]], sys.stderr)


def fail(message: str) -> None:
    show([[("error: ", "bold red"), message]], sys.stderr)


def progress(items: Sequence[T], description: str) -> Iterator[T]:
    """`items`, under a bar that is gone afterwards."""
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield from bar.track(items, description=description)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
