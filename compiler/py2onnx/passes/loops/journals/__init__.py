"""A loop that no other pass takes still copies an array to write one entry of it. So a large array gets a journal.

Writes go to the journal, and reads look there first. Once it is about as long as the root of the array's length, the
loop stops, the array takes it in, and the loop goes on. An entry is a cell, a row, or an item appended to a list.
"""

from py2onnx.passes.loops.journals.stretches import keep_journals

__all__ = ["keep_journals"]
