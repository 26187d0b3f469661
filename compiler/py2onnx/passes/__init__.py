"""The loop canonicalizer and the optimisations, IR to IR. Both change the graph that they are given, and return it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from py2onnx.ir import Graph, Node
from py2onnx.passes.canonicalize.appends import scan_appends
from py2onnx.passes.canonicalize.counting import count_trips
from py2onnx.passes.canonicalize.merging import merge_branches
from py2onnx.passes.canonicalize.stacking import stack_sequences
from py2onnx.passes.integers import settle_integers
from py2onnx.passes.loops import backtracking, buffers
from py2onnx.passes.loops.abreast import hand_out_parts, run_trips_abreast
from py2onnx.passes.loops.bands import carry_one_band
from py2onnx.passes.loops.bounds import check_bounds_once
from py2onnx.passes.loops.caches import carry_what_is_filled
from py2onnx.passes.loops.cells import fill_at_once, fill_nests, fold_at_once
from py2onnx.passes.loops.choices import merge_choices
from py2onnx.passes.loops.chunking import sum_as_it_goes
from py2onnx.passes.loops.columns import write_columns_directly
from py2onnx.passes.loops.dependences import run_trips_at_once
from py2onnx.passes.loops.equating import equate_sizes
from py2onnx.passes.loops.exits import find_the_exit_first
from py2onnx.passes.loops.flat import collapse_nest, flatten_loops, flatten_nests, flatten_writes
from py2onnx.passes.loops.frames import run_in_a_frame
from py2onnx.passes.loops.hoisting import hoist_invariants
from py2onnx.passes.loops.joining import cut_afterwards, join_as_it_goes
from py2onnx.passes.loops.journals import keep_journals
from py2onnx.passes.loops.keeping import keeping_trips
from py2onnx.passes.loops.keys import carry_the_key
from py2onnx.passes.loops.lags import take_all_lags
from py2onnx.passes.loops.lean import make_lean, reduce_along_rows
from py2onnx.passes.loops.margins import keep_margins
from py2onnx.passes.loops.peeling import split_at_the_turn
from py2onnx.passes.loops.rowwise import mark_steady_loops
from py2onnx.passes.loops.triangles import turn_triangle
from py2onnx.passes.loops.unswitching import choose_once
from py2onnx.passes.loops.vectorising import move_inputs_before, move_outputs_after
from py2onnx.passes.loops.wavefront import fill_by_diagonals
from py2onnx.passes.loops.windows import carry_windows
from py2onnx.passes.picking import pick_directly
from py2onnx.passes.pipeline import Pass, Pipeline
from py2onnx.passes.recurrence import fuse_recurrence
from py2onnx.passes.selecting import select_the_first
from py2onnx.passes.weights.batch_norm import fold_batch_norms
from py2onnx.passes.weights.transposed import read_weights_directly

__all__ = ["canonicalize", "keeping_trips", "optimize", "shorten_lists"]

_MERGE_BRANCHES = Pass("merge_branches", merge_branches)
_FLATTEN_WRITES = Pass("flatten_writes", flatten_writes)
_HOIST = Pass.on_each("Loop", "move_out_of_loops", hoist_invariants)
_CUT_AFTERWARDS = Pass("cut_afterwards", cut_afterwards)


def canonicalize(graph: Graph) -> Graph:
    """Guard Python's ints, remove what is dead or invariant, flatten small branches, and make appending a scan."""
    pipeline = Pipeline(graph, algebra=False, for_gradient=True)
    pipeline.show("parse")
    pipeline.start(Pass("settle_integers", settle_integers))
    pipeline.run(_MERGE_BRANCHES, Pass.on_each("Loop", "count_trips", count_trips))
    pipeline.run(Pass("stack_sequences", stack_sequences), Pass("scan_appends", scan_appends))
    return graph


def optimize(graph: Graph, fuse: bool = True) -> Graph:
    """Make a canonical graph faster. With `fuse=False` it stays differentiable: cells and gradient stops stay."""
    pipeline = Pipeline(graph, algebra=True, for_gradient=not fuse)
    pipeline.start(Pass("fold_batch_norms", fold_batch_norms))
    if fuse:
        _take_whole_nests(pipeline)
    scan_rows = partial(buffers.scan_rows, also_diagonals=not fuse)
    carry_less = (count_trips, buffers.carry_transposed, buffers.carry_one_row, scan_rows)
    write_less = (
        _MERGE_BRANCHES,
        Pass.on_each("If", "write_after_branch", buffers.write_after_branch),
        Pass.on_each("Loop", "carry_less", *carry_less),
    )
    pipeline.run(*write_less)
    if fuse:
        pipeline.run(_on_loops(fuse_recurrence), Pass("sum_as_it_goes", sum_as_it_goes))
        pipeline.run(_on_loops(take_all_lags), _on_loops(carry_one_band))
        pipeline.run(Pass("flatten_nests", flatten_nests))
        pipeline.run(_on_loops(fold_at_once))
        pipeline.run(_FLATTEN_WRITES)
    after, before = (partial(move, for_gradient=not fuse) for move in (move_outputs_after, move_inputs_before))
    move_out = Pass.on_each("Loop", "move_out_of_loops", hoist_invariants, after, before)
    pipeline.run(move_out, _MERGE_BRANCHES)
    if fuse:
        while pipeline.once(_on_loops(run_trips_abreast)):  # a level of the nest at a time
            pipeline.run(*write_less, move_out)
        _take_the_loops_left(pipeline, move_out)
        pipeline.run(Pass("read_weights_directly", read_weights_directly))
        pipeline.once(Pass("pick_directly", pick_directly))
        pipeline.run(Pass("mark_steady_loops", mark_steady_loops))
    return graph


def _take_whole_nests(pipeline: Pipeline) -> None:
    """The passes that need to see a nest as it was written."""
    pipeline.run(Pass("select_the_first", select_the_first), Pass("merge_choices", merge_choices))
    pipeline.run(_on_loops(carry_the_key), _on_loops(collapse_nest))
    pipeline.run(_on_loops(fill_by_diagonals))
    for depth in (3, 2):
        pipeline.run(Pass.on_each("Loop", "fill_nests", partial(fill_nests, depth=depth)))
    pipeline.run(_on_loops(turn_triangle))
    pipeline.run(_on_loops(hand_out_parts))
    pipeline.run(Pass.on_each("Loop", "pop_in_place", backtracking.count_down_to_zero, backtracking.pop_in_place))


def _take_the_loops_left(pipeline: Pipeline, move_out: Pass) -> None:
    """Run their trips at once where that can be done, and else make a trip cheaper."""
    if pipeline.run(_on_loops(find_the_exit_first)):
        pipeline.run(_on_loops(fold_at_once), _FLATTEN_WRITES)
        pipeline.run(move_out)
    _in_turn(pipeline, move_out, run_trips_at_once, fill_at_once, split_at_the_turn, run_trips_at_once)
    while pipeline.run(_on_loops(choose_once)):  # a level of the nest at a time
        pipeline.run(move_out)
        _in_turn(pipeline, move_out, run_trips_at_once)
    cheaper = (carry_what_is_filled, carry_windows, make_lean, equate_sizes, reduce_along_rows)
    _in_turn(pipeline, move_out, backtracking.follow_by_doubling, *cheaper)
    pipeline.run(Pass("flatten_loops", flatten_loops))
    pipeline.run(Pass.on_each("Loop", "scan_diagonals", partial(buffers.scan_rows, also_diagonals=True)))
    _in_turn(pipeline, _HOIST, check_bounds_once, keep_margins, run_in_a_frame)
    pipeline.run(_CUT_AFTERWARDS)
    pipeline.run(Pass("join_as_it_goes", join_as_it_goes))
    if pipeline.run(Pass("write_columns_directly", write_columns_directly)):
        pipeline.run(_HOIST)
    pipeline.once(Pass("keep_journals", keep_journals))


def _in_turn(pipeline: Pipeline, afterwards: Pass, *rules: Callable[[Node], bool]) -> None:
    for rule in rules:
        if pipeline.run(_on_loops(rule)):
            pipeline.run(afterwards)


def _on_loops(rule: Callable[[Node], bool]) -> Pass:
    return Pass.on_each("Loop", rule.__name__, rule)


def shorten_lists(graph: Graph) -> None:
    """Before differentiating: join ragged pieces in groups, so that the lists of the backward pass are short too."""
    pipeline = Pipeline(graph, algebra=True, for_gradient=True)
    pipeline.run(_CUT_AFTERWARDS)
    pipeline.run(Pass("join_as_it_goes", partial(join_as_it_goes, also_reads=True)))
