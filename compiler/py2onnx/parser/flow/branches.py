"""Running code under a run-time condition, and what each path knows as a result."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Failure, Node, Region, Value
from py2onnx.ops import Tensor
from py2onnx.parser.flow import join, phis, recursion
from py2onnx.parser.state import arrays
from py2onnx.parser.state.frames import Exit, Outcome, Path
from py2onnx.parser.state.heap import DEAD, Cell, Changes
from py2onnx.parser.state.values import Array, Choice, PyValue, Undecided, is_number

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

_DEEPEST = 48  # some levels vanish in the passes; the back end holds what is left to the runtime's limit
_MOST_NESTED_SPLITS = 12
_MOST_CONSEQUENCES = 48
Action = Callable[[], Outcome]


# Facts


def decided(vm: Interpreter, condition: bool | Tensor) -> bool | Tensor:
    """`condition` as a bool, if this path knows it."""
    if not isinstance(condition, Tensor):
        return bool(condition)
    if condition.const is not None:
        return bool(condition.const)
    value, flipped = condition.value, False
    if value.node and value.node.op == "Not":
        value, flipped = value.node.inputs[0] or value, True
    fact = vm.heap.get(vm.facts[value]) if value in vm.facts else None
    return condition if fact is None else bool(fact != flipped)


def assume(vm: Interpreter, condition: Value, truth: bool) -> None:
    pending = [(condition, truth)]
    for value, truth in itertools.islice(pending, _MOST_CONSEQUENCES):  # it grows as it is read
        if value.const is not None:
            continue
        if value not in vm.facts:
            vm.facts[value] = Cell(vm.heap, "note", initial=None, old=True)
        if vm.heap.get(vm.facts[value]) is not None:
            continue
        vm.heap.set(vm.facts[value], truth)
        pending += vm.implications.get((value, truth), ())
        if value.node and value.node.op in ("Not", "And" if truth else "Or"):
            pending += [(operand, truth != (value.node.op == "Not")) for operand in value.node.inputs if operand]


def narrow(vm: Interpreter, value: PyValue) -> PyValue:
    if type(value) is Array and value.wrapped is not None:
        wrapped = decided(vm, value.wrapped)
        return value if isinstance(wrapped, Tensor) else arrays.rewrap(value, value.wrapper if wrapped else None)
    if type(value) is not Choice:
        return value
    left = []
    for guard, option in value.options:
        known = decided(vm, guard)
        if known is True:
            return narrow(vm, option)
        if known is not False:
            left.append((guard, option))
    if len(left) <= 1:  # with none left, no input gets here
        return narrow(vm, (left or value.options)[0][1])
    return value if len(left) == len(value.options) else replace(value, options=tuple(left))


# Forks


@dataclass
class _Arm:
    region: Region
    changes: Changes
    outcome: Outcome | Raised

    def paths(self) -> dict[Exit, tuple[Value, Changes]]:
        if isinstance(self.outcome, Exit):
            return {self.outcome: (op.tensor(True).value, self.changes)}
        assert isinstance(self.outcome, dict)
        return {way: (path.guard.value, self.changes | path.changes) for way, path in self.outcome.items()}


def fork(
    vm: Interpreter,
    condition: bool | Tensor,
    then: Action,
    otherwise: Action,
    quiet: bool = False,
    peeled: bool = False,
    since: int | None = None,
) -> Outcome:
    """Run `then` where `condition` holds and `otherwise` elsewhere, and join the paths that end in the same way.

    An arm in which Python is sure to raise becomes a run-time check, with a warning unless `quiet` or deliberate.
    `peeled` says that the condition is whether a loop makes any trip. `since` is when the paths parted, if not now.
    """
    condition = decided(vm, condition)
    if not isinstance(condition, Tensor):
        return then() if condition else otherwise()
    since = since or vm.heap.tick()
    first = _run_arm(vm, condition, True, then)
    if isinstance(first.outcome, Raised):
        _fail_unless(vm, op.Not(condition), first, since, quiet)
        return otherwise()
    second = _run_arm(vm, condition, False, otherwise)
    if isinstance(second.outcome, Raised):
        _fail_unless(vm, condition, second, since, quiet)
        replay(vm, first.region.nodes, first.changes)
        return first.outcome
    return _join_arms(vm, condition, (first, second), since, peeled)


def replay(vm: Interpreter, nodes: Sequence[Node], changes: Changes) -> None:
    """Go on as code did that has been run already."""
    for node in nodes:
        vm.builder.region.add(node)
    vm.heap.apply(changes)


def _run_arm(vm: Interpreter, condition: Tensor, truth: bool, action: Action) -> _Arm:
    if vm.nesting.depth >= _DEEPEST:
        raise too_deep(vm)
    mark, region = vm.heap.mark(), Region(vm.builder.region)
    node = vm.frame.node if vm.frames else None
    outcome: Outcome | Raised
    vm.nesting.depth += 1
    try:
        with vm.builder.inside(region):
            assume(vm, condition.value, truth)
            outcome = recursion.with_room(action)
    except Raised as raised:
        raised.stack = raised.stack or vm.stack()
        outcome = raised
    finally:
        vm.nesting.depth -= 1
        changes = vm.heap.rollback(mark)
    if node is not None:
        vm.frame.node = node
    return _Arm(region, changes, outcome)


def too_deep(vm: Interpreter) -> Refusal:
    scopes = [frame.scope for frame in vm.frames]
    if len(scopes) - len(set(scopes)) > 8:
        return Refusal(
            "the depth of this recursion depends on run-time data", "write it as a loop, with a list as its stack"
        )
    return Refusal("run-time loops and branches are nested more than 31 deep, which is the runtime's limit")


def _fail_unless(vm: Interpreter, ok: Tensor, arm: _Arm, since: int, quiet: bool) -> None:
    builder, region, raised = vm.builder, arm.region, arm.outcome
    assert isinstance(raised, Raised)
    error = raised.exception
    failure = Failure(type(error), str(error))
    place = raised.stack[0] if raised.stack else builder.locate()
    if not (quiet or raised.deliberate):
        builder.warnings.append((f"the graph fails if this line is reached, as Python would: {failure}", place))
    if any(node.failure for node in region.walk()):  # these come first
        region.add(Node("Check", [op.tensor(False).value], [], {}, [], place, failure))
        builder.add(Node("If", [ok.value], [], {}, [Region(), region], place))
    else:
        check = Node("Check", [ok.value], [], {}, [], place, failure)
        builder.add_raise(check, raised, since, lambda: replay(vm, region.nodes, arm.changes))
    assume(vm, ok.value, True)


def _join_arms(vm: Interpreter, condition: Tensor, arms: Sequence[_Arm], since: int, peeled: bool) -> Outcome:
    outputs = phis.IfOutputs(vm, condition, [arm.region for arm in arms])
    paths = [arm.paths() for arm in arms]
    ways = list(dict.fromkeys(way for arm in paths for way in arm))
    joined = {}
    for way in ways:
        taken = [way in arm for arm in paths]

        def phi(sources: Sequence[Value | None], name: str, _: bool, taken: list[bool] = taken) -> Value:
            remaining = iter(sources)
            return outputs.add(next(remaining) if taken[0] else None, next(remaining) if taken[1] else None, name)

        sides = [join.Side(arm.region, own[way][1]) for arm, own in zip(arms, paths, strict=True) if way in own]
        changes = join.Join(vm, sides, since, phi, peeled=peeled).run()
        if len(ways) == 1:
            outputs.emit()
            vm.heap.apply(changes)
            return way
        then, otherwise = (arm[way][0] if way in arm else op.tensor(False).value for arm in paths)
        joined[way] = Path(Tensor(outputs.add(then, otherwise, way.name.lower())), changes)
    outputs.emit()
    return joined


# Outcomes


def exits(outcome: Outcome) -> list[Exit]:
    return [outcome] if isinstance(outcome, Exit) else list(outcome)


def resume(
    vm: Interpreter, outcome: Outcome, way: Exit, action: Action, rest: Callable[[Outcome], Outcome] | None = None
) -> Outcome:
    """Go on with `action` along the path that left by `way`. The others stay as they are, or go to `rest`."""
    if outcome is way:
        return action()
    if isinstance(outcome, Exit) or way not in outcome:
        return rest(outcome) if rest else outcome
    others = {other: path for other, path in outcome.items() if other is not way}

    def along() -> Outcome:
        vm.heap.apply(outcome[way].changes)
        return action()

    def elsewhere() -> Outcome:
        remaining: Outcome = others
        if len(others) == 1:
            [(remaining, path)] = others.items()
            vm.heap.apply(path.changes)
        return rest(remaining) if rest else remaining

    return fork(vm, outcome[way].guard, along, elsewhere)


def finish(vm: Interpreter, outcome: Outcome, action: Callable[[Exit], Outcome]) -> Outcome:
    """Go on along every path, with `action(the way it left)`."""
    if isinstance(outcome, Exit):
        return action(outcome)
    way = next(iter(outcome))
    return resume(vm, outcome, way, lambda: action(way), lambda rest: finish(vm, rest, action))


def rename(vm: Interpreter, outcome: Outcome, old: Exit, new: Exit) -> Outcome:
    if isinstance(outcome, dict) and new not in outcome:
        return {new if way is old else way: path for way, path in outcome.items()}
    return resume(vm, outcome, old, lambda: new)


def collapse(vm: Interpreter, outcome: Outcome) -> Outcome:
    """Join all paths into one."""
    return finish(vm, outcome, lambda _: Exit.NORMAL)


# Expressions


def _valued(vm: Interpreter, run: Callable[[Callable[[Any], Outcome]], Outcome]) -> PyValue:
    """The joined value of code that gives a value on each path to the function that it is handed."""
    result = Cell(vm.heap)

    def give(value: PyValue) -> Outcome:
        vm.heap.set(result, value)
        return Exit.NORMAL

    run(give)
    value = vm.read(result)
    vm.heap.set(result, DEAD)
    return value


def choose(vm: Interpreter, condition: bool | Tensor, then: Callable[[], Any], otherwise: Callable[[], Any]) -> PyValue:
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    return _valued(vm, lambda give: fork(vm, condition, lambda: give(then()), lambda: give(otherwise())))


def split(vm: Interpreter, value: PyValue, action: Callable[[Any], Any]) -> PyValue:
    value = vm.narrow(value)
    if type(value) is not Choice:
        return action(value)
    has_numpy = any(isinstance(o, Array) or (is_number(o) and not op.is_weak(o)) for _, o in value.options)

    def result(option: PyValue) -> PyValue:
        made = action(option)
        if (has_numpy and op.is_weak(option)) or is_incidental(vm, option):
            parts = made if type(made) is tuple else (made,)
            vm.incidental.update(data.value for part in parts if (data := _stored(vm, part)) is not None)
        return made

    joined = _valued(vm, lambda give: fork_on(vm, value, lambda option: give(result(option))))
    return replace(joined, from_loop=True) if type(joined) is Choice and value.from_loop else joined


def is_incidental(vm: Interpreter, value: PyValue) -> bool:
    """See `Interpreter.incidental`."""
    return (data := _stored(vm, value)) is not None and data.value in vm.incidental


def _stored(vm: Interpreter, value: PyValue) -> Tensor | None:
    data = vm.heap.get(value.storage) if isinstance(value, Array) else value
    return op.tensor(data) if is_number(data) and not op.is_weak(data) else None


def fork_on(vm: Interpreter, value: PyValue, action: Callable[[Any], Outcome]) -> Outcome:
    """`split` for statements."""
    value = vm.narrow(value)
    if type(value) is not Choice:
        return action(value)
    if vm.nesting.splits >= _MOST_NESTED_SPLITS:
        cause = "too many values here have a type that depends on run-time data"
        raise Refusal(cause, "give each variable one type on all paths, such as `np.float32(0)` in place of `0`")

    def among(options: Sequence[tuple[Tensor, Any]]) -> Outcome:
        if len(options) == 1:
            assume(vm, options[0][0].value, True)
            return action(vm.narrow(options[0][1]))
        half = len(options) // 2
        condition = functools.reduce(op.Or, [guard for guard, _ in options[:half]])
        return fork(vm, condition, lambda: among(options[:half]), lambda: among(options[half:]), quiet=True)

    vm.nesting.splits += 1
    try:
        return among(value.options)
    finally:
        vm.nesting.splits -= 1


def deciding(vm: Interpreter, action: Callable[[], Any], splitter: Callable[..., Any] = split) -> PyValue:
    """`action()`; if it meets a `Choice` that it cannot work with, once for each option."""
    mark = vm.heap.mark()
    try:
        return action()
    except Undecided as undecided:
        choice = undecided.choice
    vm.heap.rollback(mark)
    if type(narrow(vm, choice)) is not Choice or not all(vm.builder.region.sees(g.value) for g, _ in choice.options):
        raise Refusal(f"the type of {choice.name or 'a value'} depends on run-time data, and must be known here")
    return splitter(vm, choice, lambda _: deciding(vm, action, splitter))
