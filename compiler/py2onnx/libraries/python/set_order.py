"""The order that CPython gives a set of ints: that of the slots of its hash table. The parser compiles this."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

_MODULUS = 2**61 - 1  # of an int's hash
_NEIGHBOURS = 9  # that are tried before a jump


def _slot_for(slots: np.ndarray, members: list[int], member: int) -> int:
    """Where `member` is, or else would go. `slots` holds positions in `members`, and -1 where it is free."""
    mask = len(slots) - 1
    code = member % _MODULUS if member >= 0 else -(-member % _MODULUS)
    code = -2 if code == -1 else code
    start, tried, noise = code & mask, 0, (code >> 5) & (2**59 - 1)
    while slots[start + tried] >= 0 and members[slots[start + tried]] != member:
        if tried < _NEIGHBOURS and start + _NEIGHBOURS <= mask:
            tried += 1
        else:
            start, tried, noise = (start * 5 + 1 + (noise & mask)) & mask, 0, noise >> 5
    return start + tried


def positions(added: Iterable[int]) -> list[int]:
    """For each member of `set(added)` in turn, its position in `added`."""
    members, slots, count = [int(member) for member in added], np.full(8, -1), 0
    for position, member in enumerate(members):
        slot = _slot_for(slots, members, member)
        if slots[slot] < 0:
            slots[slot] = position
            count += 1
            if count * 5 >= (len(slots) - 1) * 3:
                size, taken = 8, slots[slots >= 0]
                while size <= count * (2 if count > 50000 else 4):
                    size *= 2
                slots = np.full(size, -1)
                for moved in taken:
                    slots[_slot_for(slots, members, members[moved])] = moved
    return slots[slots >= 0].tolist()  # type: ignore[no-any-return]
