"""A monitor's record of the few beats that are inside a module."""

import itertools

from bittrue.proof.engines.monitor import Ghosts, waited
from bittrue.proof.logic.circuit import SymbolicFrame
from bittrue.proof.logic.integers import FALSE, Int, choose, every


class Beats:
    """The beats that have gone into a module and not yet come out, the oldest first."""

    DEPTH = 6

    def __init__(self, name: str, ghosts: Ghosts) -> None:
        self._name, self._ghosts = name, ghosts
        self.count: Int = ghosts[name]
        self.wait: Int = ghosts[f"{name} wait"]  # cycles for which the oldest was not on offer
        self.slots: list[Int] = [ghosts[f"{name} {n}"] for n in range(self.DEPTH)]

    @classmethod
    def registers(cls, name: str, bits: int) -> dict[str, int]:
        return {name: 3, f"{name} wait": 3} | {f"{name} {n}": bits for n in range(cls.DEPTH)}

    def step(
        self, put: Int, beat: Int, offers: Int, ready: Int, may_wait: Int = FALSE
    ) -> tuple[Ghosts, dict[str, Int]]:
        name, takes = self._name, offers & ready
        is_owed = (self.count > 0) & (offers | may_wait).negated
        after, is_prompt = waited(self._ghosts, f"{name} wait", is_owed)
        after[name] = self.count + put - takes
        for n, (own, behind) in enumerate(itertools.pairwise([*self.slots, beat])):
            kept = choose(takes, behind, own)
            after[f"{name} {n}"] = choose(put & (self.count - takes == n), beat, kept)
        claims = {f"repeated an {name} beat": offers.implies(self.count > 0)}
        return after, claims | {f"lost an {name} beat": is_prompt}

    def are_in(self, inside: SymbolicFrame, register: str, gone: Int = FALSE) -> Int:
        """Say that a skid buffer holds exactly these beats, less the oldest if it is `gone`."""
        count = self.count - gone
        first, second = (choose(gone, self.slots[n + 1], self.slots[n]) for n in range(2))
        return every(
            (count >= 0) & (count <= 2),
            inside[f"{register}.valid_o"] == (count > 0),
            inside[f"{register}.ready_o"] == (count < 2),
            (count > 0).implies(inside[f"{register}.data_o"] == first),
            (count > 1).implies(inside[f"{register}.spare_q"] == second),
        )
