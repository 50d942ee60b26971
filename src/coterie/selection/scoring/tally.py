"""The voting kernel: counts and compares the votes on 512 samples at once, one bit per sample.

A sample keeps only the classes that some member voted for, in class order, as its *slots*.
A block's slot holds a bit vector per member, so adding a member to 512 counters takes about five
logic instructions. Samples go from the most contested to the least: where fewer than half an
ensemble's votes can dissent from the pool's plurality, the outcome is known and comes from sums.
Where the plurality is likely to keep a majority, that one class is counted first, in a slot of its
own, and the others only if it hasn't.
"""

from typing import Any, NamedTuple

import numpy as np

from coterie.core import Array
from coterie.core.compiled import bare_kernel, inlined
from coterie.core.lanes import WORDS, aligned, and_not, count_bits, load, lowest_bit, repeat, store

_BLOCK = 64 * WORDS
_HANDS = 4  # counters used in turn, so that a vote need not wait for the one before
_BATCH = 24  # ensembles that take turns on a slot while it is in the cache
_MOST_PLANES = 15  # binary digits of a count


class Ballots(NamedTuple):
    bits: Array  # (slots, members + 2, WORDS): each member's votes, no votes, the true class
    first_slot: Array  # (blocks + 1,)
    dissent: Array  # (blocks,) the most members that dissent on one sample
    worth: Array  # (samples,) integer weights, in block order
    settled_worth: Array  # (blocks + 1,) what the plurality gets right from this block on
    settled_votes: Array  # (blocks + 1, members) votes for the plurality from this block on


def pack(codes: Array, truth: Array, worth: Array, n_classes: int) -> Ballots:
    plurality, dissent, slots = surveyed = np.zeros((3, len(codes)), np.int64)
    _survey(codes, np.zeros((_HANDS, n_classes), np.int64), surveyed)
    order = np.lexsort((-slots, -dissent))
    starts = np.arange(0, len(order), _BLOCK)
    first_slot = np.r_[0, np.cumsum(1 + np.maximum.reduceat(slots[order], starts))]
    words = np.zeros((WORDS, first_slot[-1], codes.shape[1] + 2), np.uint64)
    agreeing = np.zeros((len(starts), codes.shape[1]), np.int64)
    _fill(codes, truth, plurality, order, first_slot, np.full((2, n_classes), -1), words, agreeing)
    bits = aligned((*words.shape[1:], WORDS), np.uint64)
    bits[:] = np.moveaxis(words, 0, 2)
    right = np.add.reduceat((worth * (plurality == truth))[order], starts)
    return Ballots(
        bits, first_slot, dissent[order[starts]], worth[order], _onward(right), _onward(agreeing)
    )


def _onward(values: Array) -> Array:
    return np.cumsum(np.r_[np.zeros_like(values[:1]), values[::-1]], axis=0)[::-1].copy()


@bare_kernel
def _survey(codes: Array, counts: Array, surveyed: Array) -> None:
    """Write each sample's plurality, the members that dissent from it, and its number of slots."""
    for sample in range(len(codes)):
        for member in range(codes.shape[1]):
            counts[member % _HANDS, np.uint64(codes[sample, member])] += 1
        most = 0
        for code in range(counts.shape[1]):
            votes = 0
            for hand in range(_HANDS):
                votes, counts[hand, code] = votes + counts[hand, code], 0
            surveyed[2, sample] += votes > 0
            if votes > most:
                most, surveyed[0, sample] = votes, code
        surveyed[1, sample] = codes.shape[1] - most


@bare_kernel
def _fill(
    codes: Array,
    truth: Array,
    plurality: Array,
    order: Array,
    first_slot: Array,
    scratch: Array,
    words: Array,
    agreeing: Array,
) -> None:
    n_members, voted_on, slot_of = codes.shape[1], scratch[0], scratch[1]
    for place in range(len(order)):
        sample, block, bit = order[place], place // _BLOCK, np.uint64(1 << place % 64)
        votes, bits, slot = codes[sample], words[place % _BLOCK // 64], first_slot[block]
        usual, theirs, agreed = plurality[sample], bits[slot], agreeing[block]
        for member in range(n_members):
            agreed[member] += votes[member] == usual
            theirs[member] |= bit * np.uint64(votes[member] == usual)
        theirs[n_members + 1] |= bit * np.uint64(truth[sample] == usual)
        for member in range(n_members):
            voted_on[np.uint64(votes[member])] = sample
        for code in range(len(slot_of)):
            slot_of[code] = slot + 1
            slot += voted_on[code] == sample
        for member in range(n_members):
            bits[np.uint64(slot_of[np.uint64(votes[member])]), member] |= bit
        if voted_on[truth[sample]] == sample:
            bits[slot_of[truth[sample]], n_members + 1] |= bit


@inlined
def _add(a: Any, b: Any, c: Any) -> tuple[Any, Any]:
    """A full adder: the carry and the sum."""
    odd = a ^ b
    return (a & b) | (odd & c), odd ^ c


@inlined
def _votes(bits: Array, slot: int, rows: Array, at: int) -> Any:
    return load(bits, slot + rows[np.uint64(at)])


@inlined
def _count(bits: Array, slot: int, rows: Array, size: int, planes: int, count: Array) -> None:
    """Write the number of votes in a slot to `count`, a bit vector per binary digit."""
    zero = load(bits, slot) ^ load(bits, slot)
    ones = twos = fours = zero
    for plane in range(3, planes):
        store(count, plane * WORDS, zero)
    for at in range(0, size, 8):  # a Harley-Seal adder tree
        a, ones = _add(_votes(bits, slot, rows, at), _votes(bits, slot, rows, at + 1), ones)
        b, ones = _add(_votes(bits, slot, rows, at + 2), _votes(bits, slot, rows, at + 3), ones)
        c, twos = _add(a, b, twos)
        a, ones = _add(_votes(bits, slot, rows, at + 4), _votes(bits, slot, rows, at + 5), ones)
        b, ones = _add(_votes(bits, slot, rows, at + 6), _votes(bits, slot, rows, at + 7), ones)
        d, twos = _add(a, b, twos)
        carry, fours = _add(c, d, fours)
        for plane in range(3, planes):
            digit = load(count, plane * WORDS)
            store(count, plane * WORDS, digit ^ carry)
            carry = digit & carry
    store(count, 0, ones)
    store(count, WORDS, twos)
    store(count, 2 * WORDS, fours)


@inlined
def _keep_greater(count: Array, best: Array, planes: int) -> Any:
    """Raise `best` to `count` where that is strictly more, so earlier classes win ties."""
    ahead = and_not(load(count, 0), load(best, 0))
    for at in range(WORDS, planes * WORDS, WORDS):
        new = load(count, at)
        ahead = ahead ^ ((ahead ^ new) & (new ^ load(best, at)))
    for at in range(0, planes * WORDS, WORDS):
        old = load(best, at)
        store(best, at, old ^ ((old ^ load(count, at)) & ahead))
    return ahead


@inlined
def _reset(counter: Array, votes: int, planes: int) -> None:
    """No sample is right yet, and a class must exceed `votes` to win one."""
    for line in range(planes + 1):
        counter[line * WORDS] = -(2 * votes >> line & 1)
        store(counter, line * WORDS, repeat(counter, line * WORDS))


@inlined
def _list_votes(votes: Array, rows: Array) -> tuple[int, int]:
    """Write an offset per vote, then eight for none. Returns the votes, and a member's most."""
    size = heaviest = 0
    for member in range(len(votes)):
        heaviest = max(heaviest, votes[member])
    for again in range(heaviest):
        for member in range(len(votes)):
            rows[np.uint64(size)] = member * WORDS  # overwritten unless the member has this vote
            size += again < votes[member]
    for filler in range(size, size + 8):
        rows[filler] = len(votes) * WORDS
    return size, heaviest


@inlined
def _worth_of(hits: Array, worth: Array, block: int) -> int:
    total = 0
    for word in range(WORDS):
        left = hits[word]
        while left:
            total += worth[block * _BLOCK + word * 64 + lowest_bit(left)]
            left &= left - np.uint64(1)
    return total


def tally(ballots: Ballots, ensembles: Array, weighted: bool, results: Array) -> None:
    """For ensembles given as votes per member, write the samples' worth won and winning votes."""
    rows = np.empty(_BATCH * (ensembles.shape[1] * int(ensembles.max(initial=1)) + 8), np.int32)
    counters = aligned((_BATCH + 1, (_MOST_PLANES + 1) * WORDS), np.uint64)
    _tally(ballots, ensembles, weighted, results, rows, counters, np.zeros((5, _BATCH), np.int64))


@bare_kernel
def _tally(
    ballots: Ballots,
    ensembles: Array,
    weighted: bool,
    results: Array,
    rows: Array,
    counters: Array,
    notes: Array,
) -> None:
    """A counter holds the samples that are right so far, and then the most votes for a class."""
    bits, first_slot, dissent, worth, settled_worth, settled_votes = ballots
    starts, sizes, planes, reach, next_slot = notes[0], notes[1], notes[2], notes[3], notes[4]
    n_members, count = ensembles.shape[1], counters[_BATCH]
    stride = (n_members + 2) * WORDS
    for first in range(0, len(ensembles), _BATCH):
        n_batched, start, farthest = min(_BATCH, len(ensembles) - first), 0, 0
        for at in range(n_batched):
            votes, block, winning = ensembles[first + at], 0, 0
            size, heaviest = _list_votes(votes, rows[start:])
            while block < len(dissent) and 2 * heaviest * dissent[block] >= size:
                block += 1
            for member in range(n_members):
                winning += votes[member] * settled_votes[block, member]
            results[first + at, 0], results[first + at, 1] = settled_worth[block], winning
            starts[at], sizes[at], planes[at], reach[at] = start, size, 1, block
            while size >> planes[at]:
                planes[at] += 1
            start, farthest = start + size + 8, max(farthest, block)

        for block in range(farthest):
            plurality, against = first_slot[block], dissent[block] / n_members
            for at in range(n_batched):
                # A majority is worth a look if it has about three standard deviations to spare.
                is_likely = sizes[at] * max(0.5 - against, 0.0) ** 2 > 8 * against * (1 - against)
                next_slot[at] = plurality + (not is_likely) if block < reach[at] else -1
            for slot in range(plurality, first_slot[block + 1]):
                for at in range(n_batched):
                    if next_slot[at] != slot:
                        continue
                    counter, best = counters[at], counters[at, WORDS:]
                    if slot <= plurality + 1:
                        _reset(counter, sizes[at] // 2 * (slot == plurality), planes[at])
                    _count(bits, slot * stride, rows[starts[at] :], sizes[at], planes[at], count)
                    ahead, right = _keep_greater(count, best, planes[at]), load(counter, 0)
                    is_true = load(bits, (slot + 1) * stride - WORDS)
                    store(counter, 0, right ^ ((right ^ is_true) & ahead))
                    next_slot[at] += slot > plurality or count_bits(ahead) < _BLOCK
            for at in range(n_batched):
                if block < reach[at]:
                    for plane in range(planes[at]):
                        digit = load(counters[at], (plane + 1) * WORDS)
                        results[first + at, 1] += count_bits(digit) << plane
                    won = count_bits(load(counters[at], 0))
                    results[first + at, 0] += (
                        _worth_of(counters[at], worth, block) if weighted else won
                    )
