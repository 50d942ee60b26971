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

from coterie.arrays import Array
from coterie.compiled import inlined, kernel
from coterie.lanes import WORDS, and_not, count_bits, load, lowest_bit, repeat, store

_BLOCK = 64 * WORDS
_BATCH = 64  # ensembles that take turns on a block while it is in the cache


class Ballots(NamedTuple):
    bits: Array  # (slots, members + 2, WORDS): each member's votes, no votes, the true class
    first_slot: Array  # (blocks + 1,)
    dissent: Array  # (blocks,) the most members that dissent on one sample
    worth: Array  # (samples,) integer weights, in block order
    settled_worth: Array  # (blocks + 1,) what the plurality gets right from this block on
    settled_votes: Array  # (blocks + 1, members) votes for the plurality from this block on


def pack(codes: Array, truth: Array, worth: Array, n_classes: int) -> Ballots:
    plurality, dissent, slots = _survey(codes, n_classes)
    order = np.lexsort((-slots, -dissent))
    starts = np.arange(0, len(order), _BLOCK)
    first_slot = np.r_[0, np.cumsum(1 + np.maximum.reduceat(slots[order], starts))]
    bits = np.zeros((first_slot[-1], codes.shape[1] + 2, WORDS), np.uint64)
    agreeing = np.zeros((len(starts), codes.shape[1]), np.int64)
    _fill(codes, truth, plurality, order, first_slot, n_classes, bits, agreeing)
    right = np.add.reduceat((worth * (plurality == truth))[order], starts)
    return Ballots(
        bits, first_slot, dissent[order[starts]], worth[order], _onward(right), _onward(agreeing)
    )


def _onward(values: Array) -> Array:
    return np.cumsum(np.r_[np.zeros_like(values[:1]), values[::-1]], axis=0)[::-1].copy()


@kernel
def _survey(codes: Array, n_classes: int) -> tuple[Array, Array, Array]:
    n_samples, n_members = codes.shape
    plurality, dissent, slots = np.zeros((3, n_samples), np.int64)
    counts = np.zeros(n_classes, np.int64)
    for sample in range(n_samples):
        for member in range(n_members):
            counts[codes[sample, member]] += 1
        most = 0
        for code in range(n_classes):
            slots[sample] += counts[code] > 0
            if counts[code] > most:
                most, plurality[sample] = counts[code], code
            counts[code] = 0
        dissent[sample] = n_members - most
    return plurality, dissent, slots


@kernel
def _fill(
    codes: Array,
    truth: Array,
    plurality: Array,
    order: Array,
    first_slot: Array,
    n_classes: int,
    bits: Array,
    agreeing: Array,
) -> None:
    n_members = codes.shape[1]
    slot_of = np.zeros(n_classes, np.int64)
    voted_on = np.full(n_classes, -1)
    for place, sample in enumerate(order):
        block, word, bit = place // _BLOCK, place % _BLOCK // 64, np.uint64(1 << place % 64)
        slot = first_slot[block]
        for member in range(n_members):
            voted_on[codes[sample, member]] = sample
            agrees = codes[sample, member] == plurality[sample]
            agreeing[block, member] += agrees
            bits[slot, member, word] |= bit * np.uint64(agrees)
        bits[slot, n_members + 1, word] |= bit * np.uint64(truth[sample] == plurality[sample])
        slot += 1
        for code in range(n_classes):
            slot_of[code] = slot
            slot += voted_on[code] == sample
        for member in range(n_members):
            bits[slot_of[codes[sample, member]], member, word] |= bit
        if voted_on[truth[sample]] == sample:
            bits[slot_of[truth[sample]], n_members + 1, word] |= bit


@inlined
def _add(a: Any, b: Any, c: Any) -> tuple[Any, Any]:
    """A full adder: the carry and the sum."""
    odd = a ^ b
    return (a & b) | (odd & c), odd ^ c


@inlined
def _count(
    bits: Array, slot: int, rows: Array, start: int, size: int, planes: int, count: Array
) -> None:
    """Write the number of votes in a slot to `count`, a bit vector per binary digit."""
    zero = load(bits, slot) ^ load(bits, slot)
    ones = twos = fours = zero
    for plane in range(3, planes):
        store(count, plane * WORDS, zero)
    for at in range(start, start + size, 8):  # a Harley-Seal adder tree
        a, ones = _add(load(bits, slot + rows[at]), load(bits, slot + rows[at + 1]), ones)
        b, ones = _add(load(bits, slot + rows[at + 2]), load(bits, slot + rows[at + 3]), ones)
        c, twos = _add(a, b, twos)
        a, ones = _add(load(bits, slot + rows[at + 4]), load(bits, slot + rows[at + 5]), ones)
        b, ones = _add(load(bits, slot + rows[at + 6]), load(bits, slot + rows[at + 7]), ones)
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
def _list_votes(votes: Array, rows: Array, start: int) -> None:
    """Write an offset for each vote, then those of no votes, to fill the last group of eight."""
    at = start
    for member in range(len(votes)):
        rows[at] = member * WORDS  # overwritten unless the member has a vote
        for again in range(1, votes[member]):
            rows[at + again] = member * WORDS
        at += votes[member]
    for filler in range(at, at + 8):
        rows[filler] = len(votes) * WORDS


@inlined
def _worth_of(hits: Array, worth: Array, block: int) -> int:
    total = 0
    for word in range(WORDS):
        left = hits[word]
        while left:
            total += worth[block * _BLOCK + word * 64 + lowest_bit(left)]
            left &= left - np.uint64(1)
    return total


@kernel
def tally(ballots: Ballots, ensembles: Array, weighted: bool, results: Array) -> None:
    """For ensembles given as votes per member, write the samples' worth won and winning votes."""
    bits, first_slot, dissent, worth, settled_worth, settled_votes = ballots
    n_members = ensembles.shape[1]
    stride = (n_members + 2) * WORDS
    count, best = np.empty(32 * WORDS, np.uint64), np.empty(32 * WORDS, np.uint64)
    starts, reach = np.empty(_BATCH + 1, np.int64), np.empty(_BATCH, np.int64)
    zero = load(bits, n_members * WORDS)
    for first in range(0, len(ensembles), _BATCH):
        n_batched, starts[0], farthest = min(_BATCH, len(ensembles) - first), 0, 0
        for at in range(n_batched):
            votes, size, heaviest, block, winning = ensembles[first + at], 0, 0, 0, 0
            for member in range(n_members):
                size, heaviest = size + votes[member], max(heaviest, votes[member])
            while block < len(dissent) and 2 * heaviest * dissent[block] >= size:
                block += 1
            for member in range(n_members):
                winning += votes[member] * settled_votes[block, member]
            results[first + at, 0], results[first + at, 1] = settled_worth[block], winning
            starts[at + 1], reach[at], farthest = starts[at] + size + 8, block, max(farthest, block)
        rows = np.empty(starts[n_batched], np.int64)
        for at in range(n_batched):
            _list_votes(ensembles[first + at], rows, starts[at])

        for block in range(farthest):
            plurality, end = first_slot[block] * stride, first_slot[block + 1] * stride
            against = dissent[block] / n_members
            for at in range(n_batched):
                if block >= reach[at]:
                    continue
                size, planes = starts[at + 1] - starts[at] - 8, 1
                while size >> planes:
                    planes += 1
                # A majority is worth a look if it is some three standard deviations away from loss.
                is_likely = size * max(0.5 - against, 0.0) ** 2 > 8 * against * (1 - against)
                slot, right = plurality + stride * (not is_likely), zero
                while slot < end:
                    if slot <= plurality + stride:  # what the count must exceed: half, or nothing
                        least = size // 2 * (slot == plurality)
                        for plane in range(planes):
                            best[plane * WORDS] = np.uint64(-(least >> plane & 1))
                            store(best, plane * WORDS, repeat(best, plane * WORDS))
                    _count(bits, slot, rows, starts[at], size, planes, count)
                    ahead = _keep_greater(count, best, planes)
                    right = right ^ ((right ^ load(bits, slot + stride - WORDS)) & ahead)
                    if slot == plurality:
                        if count_bits(ahead) == _BLOCK:
                            break
                        right = zero
                    slot += stride
                for plane in range(planes):
                    results[first + at, 1] += count_bits(load(best, plane * WORDS)) << plane
                store(count, 0, right)
                won = _worth_of(count, worth, block) if weighted else count_bits(right)
                results[first + at, 0] += won
