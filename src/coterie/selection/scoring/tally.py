"""The voting kernel: counts and compares the votes on 512 samples at once, one bit per sample.

The samples are cut into *blocks* of 512. A sample keeps only the classes that some member voted
for, in class order, as its *slots*. For each slot of a block, every member has a bit vector that
says on which samples it voted for that slot's class. A count is kept as one bit vector for each
binary digit, so adding a member to 512 counts takes about five logic instructions.

Two shortcuts use the *plurality*, the class that most members of the whole pool vote for:

- Samples go from the most contested to the least. Where too few members dissent from the plurality
  to make up half of an ensemble, the outcome is known, and comes from sums made in advance.
- Where the plurality is likely to keep a majority, it is counted first, in an extra slot at the
  front of the block. The other slots are counted only if it falls short on some sample.
"""

from typing import Any, NamedTuple

import numpy as np

from coterie.core import Array
from coterie.core.compiled import bare_kernel, inlined
from coterie.core.lanes import (
    WORDS,
    aligned,
    and_not,
    cleared,
    count_bits,
    load,
    lowest_bit,
    repeat,
    store,
)

_BLOCK = 64 * WORDS
_N_HISTOGRAMS = 4  # filled in turn, so that counting a vote need not wait for the one before
_BATCH = 24  # ensembles that take turns on a slot while it is in the cache
_MAX_DIGITS = 15  # binary digits of a count


class Ballots(NamedTuple):
    """The pool's votes, packed for `tally`."""

    bits: Array  # (slots, members + 2, WORDS): each member's votes, no votes, the true class
    first_slot: Array  # (blocks + 1,) where each block's slots begin
    dissent: Array  # (blocks,) the most members that dissent from the plurality on one sample
    gains: Array  # (samples,) what getting each sample right gains, in the blocks' order
    settled_gain: Array  # (blocks + 1,) what the plurality gains from this block on
    settled_votes: Array  # (blocks + 1, members) votes for the plurality from this block on


def pack(codes: Array, truth: Array, gains: Array, n_classes: int) -> Ballots:
    """Pack (samples, members) class codes. `gains` are integers, one for each sample."""
    n_samples, n_members = codes.shape
    plurality, dissent, n_slots = np.zeros((3, n_samples), np.int64)
    _survey(codes, np.zeros((_N_HISTOGRAMS, n_classes), np.int64), plurality, dissent, n_slots)
    order = np.lexsort((-n_slots, -dissent))
    block_starts = np.arange(0, n_samples, _BLOCK)
    slots_per_block = 1 + np.maximum.reduceat(n_slots[order], block_starts)
    first_slot = np.r_[0, np.cumsum(slots_per_block)]

    words = np.zeros((WORDS, first_slot[-1], n_members + 2), np.uint64)
    plurality_votes = np.zeros((len(block_starts), n_members), np.int64)
    workspace = np.full((2, n_classes), -1)
    _set_bits(codes, truth, plurality, order, first_slot, workspace, words, plurality_votes)
    bits = aligned((*words.shape[1:], WORDS), np.uint64)
    bits[:] = np.moveaxis(words, 0, 2)

    plurality_gain = np.add.reduceat((gains * (plurality == truth))[order], block_starts)
    return Ballots(
        bits=bits,
        first_slot=first_slot,
        dissent=dissent[order[block_starts]],
        gains=gains[order],
        settled_gain=_suffix_sums(plurality_gain),
        settled_votes=_suffix_sums(plurality_votes),
    )


def _suffix_sums(values: Array) -> Array:
    """The sum from each row to the end, and then a row of zeros."""
    padded = np.r_[values, np.zeros_like(values[:1])]
    return np.cumsum(padded[::-1], axis=0)[::-1].copy()


@bare_kernel
def _survey(
    codes: Array, histograms: Array, plurality: Array, dissent: Array, n_slots: Array
) -> None:
    """Write each sample's plurality, the members that dissent from it, and its number of slots."""
    for sample in range(len(codes)):
        for member in range(codes.shape[1]):
            histograms[member % _N_HISTOGRAMS, np.uint64(codes[sample, member])] += 1
        most_votes = 0
        for code in range(histograms.shape[1]):
            votes = 0
            for histogram in range(_N_HISTOGRAMS):
                votes += histograms[histogram, code]
                histograms[histogram, code] = 0
            n_slots[sample] += votes > 0
            if votes > most_votes:
                most_votes = votes
                plurality[sample] = code
        dissent[sample] = codes.shape[1] - most_votes


@bare_kernel
def _set_bits(
    codes: Array,
    truth: Array,
    plurality: Array,
    order: Array,
    first_slot: Array,
    workspace: Array,
    words: Array,
    plurality_votes: Array,
) -> None:
    """Set each sample's bit in the slots of its votes and of its true class."""
    n_members = codes.shape[1]
    true_class = n_members + 1  # its place after the members
    last_voted_on, slot_of = workspace[0], workspace[1]  # for each class
    for position in range(len(order)):
        sample = order[position]
        votes = codes[sample]
        block = position // _BLOCK
        bits = words[position % _BLOCK // 64]
        bit = np.uint64(1 << (position % 64))

        slot = first_slot[block]
        favourite = plurality[sample]
        plurality_bits, agreements = bits[slot], plurality_votes[block]
        for member in range(n_members):
            agreements[member] += votes[member] == favourite
            plurality_bits[member] |= bit * np.uint64(votes[member] == favourite)
        plurality_bits[true_class] |= bit * np.uint64(truth[sample] == favourite)

        for member in range(n_members):
            last_voted_on[np.uint64(votes[member])] = sample
        for code in range(len(slot_of)):
            slot_of[code] = slot + 1
            slot += last_voted_on[code] == sample
        for member in range(n_members):
            bits[np.uint64(slot_of[np.uint64(votes[member])]), member] |= bit
        if last_voted_on[truth[sample]] == sample:
            bits[slot_of[truth[sample]], true_class] |= bit


@inlined
def _full_adder(a: Any, b: Any, c: Any) -> tuple[Any, Any]:
    """Add three bit vectors, bit by bit. Returns the carry and the sum."""
    odd = a ^ b
    return (a & b) | (odd & c), odd ^ c


@inlined
def _add_two_votes(bits: Array, slot_start: int, voters: Array, first: int, ones: Any) -> Any:
    """Add the votes of two consecutive voters to the lowest digit. Returns the carry and sum."""
    one = load(bits, slot_start + voters[np.uint64(first)])
    other = load(bits, slot_start + voters[np.uint64(first + 1)])
    return _full_adder(one, other, ones)


@inlined
def _count(
    bits: Array, slot_start: int, voters: Array, n_votes: int, n_digits: int, count: Array
) -> None:
    """Write the number of votes in a slot to `count`, as a bit vector for each binary digit."""
    zero = cleared(load(bits, slot_start))
    ones = twos = fours = zero
    for digit in range(3, n_digits):
        store(count, digit * WORDS, zero)
    for first in range(0, n_votes, 8):  # a Harley-Seal adder tree; a to d are its carries
        a, ones = _add_two_votes(bits, slot_start, voters, first, ones)
        b, ones = _add_two_votes(bits, slot_start, voters, first + 2, ones)
        c, twos = _full_adder(a, b, twos)
        a, ones = _add_two_votes(bits, slot_start, voters, first + 4, ones)
        b, ones = _add_two_votes(bits, slot_start, voters, first + 6, ones)
        d, twos = _full_adder(a, b, twos)
        carry, fours = _full_adder(c, d, fours)
        for digit in range(3, n_digits):
            before = load(count, digit * WORDS)
            store(count, digit * WORDS, before ^ carry)
            carry = before & carry
    store(count, 0, ones)
    store(count, WORDS, twos)
    store(count, 2 * WORDS, fours)


@inlined
def _where(condition: Any, if_set: Any, otherwise: Any) -> Any:
    """`np.where`, bit by bit."""
    return otherwise ^ ((otherwise ^ if_set) & condition)


@inlined
def _keep_greater(count: Array, best: Array, n_digits: int) -> Any:
    """Raise `best` to `count` where that is strictly more, so earlier classes win ties.

    Returns the samples on which it was. The highest digit in which the two differ decides.
    """
    is_ahead = and_not(load(count, 0), load(best, 0))
    for offset in range(WORDS, n_digits * WORDS, WORDS):
        digit = load(count, offset)
        is_ahead = _where(digit ^ load(best, offset), digit, is_ahead)
    for offset in range(0, n_digits * WORDS, WORDS):
        store(best, offset, _where(is_ahead, load(count, offset), load(best, offset)))
    return is_ahead


@inlined
def _reset(standing: Array, votes_to_beat: int, n_digits: int) -> None:
    """No sample is right yet, and a class must exceed `votes_to_beat` to win one."""
    line_values = votes_to_beat << 1  # a 0 for the samples that are right, then the digits
    for line in range(n_digits + 1):
        standing[line * WORDS] = -((line_values >> line) & 1)  # -1 has every bit set
        store(standing, line * WORDS, repeat(standing, line * WORDS))


@inlined
def _list_voters(votes: Array, voters: Array) -> tuple[int, int]:
    """Write each member's offset in a slot once for each of its votes, then eight for no votes.

    Returns the ensemble's number of votes, and the most that one member has.
    """
    n_votes = heaviest = 0
    for member in range(len(votes)):
        heaviest = max(heaviest, votes[member])
    for n_listed in range(heaviest):
        for member in range(len(votes)):
            voters[np.uint64(n_votes)] = member * WORDS  # overwritten unless it has a vote left
            n_votes += n_listed < votes[member]
    for filler in range(n_votes, n_votes + 8):
        voters[filler] = len(votes) * WORDS
    return n_votes, heaviest


@inlined
def _gain_of(is_right: Array, gains: Array, block: int) -> int:
    """The sum of the gains of a block's samples whose bit is set."""
    total = 0
    for word in range(WORDS):
        remaining = is_right[word]
        while remaining:
            total += gains[block * _BLOCK + word * 64 + lowest_bit(remaining)]
            remaining &= remaining - np.uint64(1)
    return total


def tally(ballots: Ballots, ensembles: Array, weighted: bool, results: Array) -> None:
    """Let (ensembles, members) votes decide every sample, and write two sums for each ensemble.

    The first counts the samples that it gets right, or adds up their gains if `weighted`. The
    second counts the votes for its decisions.
    """
    max_votes = ensembles.shape[1] * int(ensembles.max(initial=1))
    voters = np.empty(_BATCH * (max_votes + 8), np.int32)
    standings = aligned((_BATCH + 1, (_MAX_DIGITS + 1) * WORDS), np.uint64)
    workspace = np.zeros((5, _BATCH), np.int64)
    _tally(ballots, ensembles, weighted, results, voters, standings, workspace)


@bare_kernel
def _tally(
    ballots: Ballots,
    ensembles: Array,
    weighted: bool,
    results: Array,
    voters: Array,
    standings: Array,
    workspace: Array,
) -> None:
    """The kernel of `tally`, which takes the ensembles in batches.

    An ensemble's *standing* in a block is a bit vector of the samples that it has right so far,
    followed by the digits of the most votes that a class has had so far.
    """
    bits, first_slot, dissent, gains, settled_gain, settled_votes = ballots
    # These hold a number for each ensemble of the batch.
    first_voter = workspace[0]
    n_votes = workspace[1]
    n_digits = workspace[2]
    n_contested = workspace[3]  # blocks in which it could overrule the plurality
    next_slot = workspace[4]  # the one to count next; it stays behind once the block is decided
    count = standings[_BATCH]
    n_members = ensembles.shape[1]
    slot_size = (n_members + 2) * WORDS

    for first in range(0, len(ensembles), _BATCH):
        batch_size = min(_BATCH, len(ensembles) - first)
        n_listed = n_blocks = 0
        # Start each ensemble's sums from the blocks whose outcome is known.
        for ensemble in range(batch_size):
            votes = ensembles[first + ensemble]
            size, heaviest = _list_voters(votes, voters[n_listed:])
            block = 0
            while block < len(dissent) and 2 * heaviest * dissent[block] >= size:
                block += 1
            winning_votes = 0
            for member in range(n_members):
                winning_votes += votes[member] * settled_votes[block, member]
            results[first + ensemble, 0] = settled_gain[block]
            results[first + ensemble, 1] = winning_votes
            first_voter[ensemble] = n_listed
            n_votes[ensemble] = size
            n_contested[ensemble] = block
            n_digits[ensemble] = 1
            while size >> n_digits[ensemble]:
                n_digits[ensemble] += 1
            n_listed += size + 8
            n_blocks = max(n_blocks, block)

        for block in range(n_blocks):
            # Try the plurality first if its majority has about three standard deviations to spare.
            plurality_slot = first_slot[block]
            against = dissent[block] / n_members
            squared_lead = max(0.5 - against, 0.0) ** 2
            for ensemble in range(batch_size):
                is_likely = n_votes[ensemble] * squared_lead > 8 * against * (1 - against)
                start = plurality_slot if is_likely else plurality_slot + 1
                next_slot[ensemble] = start if block < n_contested[ensemble] else -1

            for slot in range(plurality_slot, first_slot[block + 1]):
                for ensemble in range(batch_size):
                    if next_slot[ensemble] != slot:
                        continue
                    standing, best = standings[ensemble], standings[ensemble, WORDS:]
                    size, digits = n_votes[ensemble], n_digits[ensemble]
                    if slot <= plurality_slot + 1:  # by itself, the plurality needs a majority
                        _reset(standing, size // 2 if slot == plurality_slot else 0, digits)
                    its_voters = voters[first_voter[ensemble] :]
                    _count(bits, slot * slot_size, its_voters, size, digits, count)
                    is_ahead = _keep_greater(count, best, digits)
                    is_true_class = load(bits, (slot + 1) * slot_size - WORDS)
                    store(standing, 0, _where(is_ahead, is_true_class, load(standing, 0)))
                    next_slot[ensemble] += slot > plurality_slot or count_bits(is_ahead) < _BLOCK

            for ensemble in range(batch_size):
                if block < n_contested[ensemble]:
                    standing = standings[ensemble]
                    for digit in range(n_digits[ensemble]):
                        n_set = count_bits(load(standing, (digit + 1) * WORDS))
                        results[first + ensemble, 1] += n_set << digit
                    if weighted:
                        results[first + ensemble, 0] += _gain_of(standing, gains, block)
                    else:
                        results[first + ensemble, 0] += count_bits(load(standing, 0))
