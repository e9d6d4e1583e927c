"""bt_dma's AXI4-Lite port answers each request once. Its writes set the bursts' region."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from bittrue.proof.engines.monitor import Ghosts, Monitor, Pick, Step, waited
from bittrue.proof.logic.circuit import Circuit, Frame, SymbolicFrame
from bittrue.proof.logic.integers import Int, choose, every
from bittrue.rtlgen.external.abi import Register

_OKAY = 0


class Channel:
    """One AXI channel. Its ghosts remember what was on offer in a cycle that stalled."""

    def __init__(self, circuit: Circuit, prefix: str, *fields: str) -> None:
        self._prefix, self._fields = prefix, [prefix + each for each in fields]
        self._stalled, self._payload = f"{prefix} stalled", f"{prefix} payload"
        nets = circuit.module.inputs | circuit.module.outputs
        self.registers = {self._stalled: 1, self._payload: sum(len(nets[n]) for n in self._fields)}

    def _offered(self, ports: Frame) -> Int:
        return Int.unsigned(sum(map(ports.word, self._fields), ()))

    def moves(self, ports: Frame) -> Int:
        return ports[f"{self._prefix}valid"] & ports[f"{self._prefix}ready"]

    def has_stalled(self, ghosts: Ghosts) -> Int:
        return Int.of(ghosts[self._stalled])

    def after(self, ports: Frame) -> Ghosts:
        stalls = ports[f"{self._prefix}valid"] & ports[f"{self._prefix}ready"].negated
        return {self._stalled: stalls, self._payload: self._offered(ports)}

    def holds(self, ports: Frame, ghosts: Ghosts) -> Int:
        is_same = ports[f"{self._prefix}valid"] & (self._offered(ports) == ghosts[self._payload])
        return self.has_stalled(ghosts).implies(is_same)

    def claim(self, ports: Frame, ghosts: Ghosts) -> dict[str, Int]:
        what = f"dropped {self._prefix}valid or changed its payload before {self._prefix}ready"
        return {what: self.holds(ports, ghosts)}


class Region(NamedTuple):
    base: Int
    size: Int


class RegisterPort(Monitor):
    """The host may do anything that AXI allows. The core's results and the memory are free."""

    scope = "each request is answered once and promptly, and an answer holds until it is taken"

    def __init__(self, circuit: Circuit) -> None:
        super().__init__(circuit)
        self._address = Channel(circuit, "s_axil_aw", "addr")
        self._data = Channel(circuit, "s_axil_w", "data", "strb")
        self._answer = Channel(circuit, "s_axil_b", "resp")
        self._value = Channel(circuit, "s_axil_r", "data", "resp")
        self._channels = self._address, self._data, self._answer, self._value
        self.registers = {
            **{name: bits for each in self._channels for name, bits in each.registers.items()},
            **dict.fromkeys(("has address", "has data", "has read"), 1),
            **dict.fromkeys(("write wait", "read wait"), 3),
            **dict.fromkeys(("address", "data", "strobes", "base", "size"), 32),
        }

    def resetting(self) -> list[Mapping[str, Any]]:
        return [{"aresetn": 0}]

    def drive(self, ghosts: Ghosts, pick: Pick) -> Mapping[str, Any]:
        return {"aresetn": 1}

    def region(self, ports: Frame, ghosts: Ghosts) -> Region:
        """Return BASE and SIZE as the host knows them: a write counts once it is answered OKAY."""
        counts = ports["s_axil_bvalid"] & (ports["s_axil_bresp"] == _OKAY)
        mask = Int.unsigned(tuple(bit for bit in ghosts["strobes"].bits(4) for _ in range(8)))

        def value(register: Register, old: Int) -> Any:
            is_written = counts & (ghosts["address"] >> 2 == register >> 2)
            return choose(is_written, old ^ (old ^ ghosts["data"]) & mask, old)

        return Region(value(Register.BASE, ghosts["base"]), value(Register.SIZE, ghosts["size"]))

    def step(self, ports: Frame, ghosts: Ghosts) -> Step:
        takes_address, takes_data, answers, gives = (each.moves(ports) for each in self._channels)
        has_address, has_data, has_read = (ghosts[f"has {n}"] for n in ("address", "data", "read"))
        bvalid, rvalid, arvalid = (ports[f"s_axil_{each}valid"] for each in ("b", "r", "ar"))
        is_asked = (has_address | ports["s_axil_awvalid"]) & (has_data | ports["s_axil_wvalid"])
        writes, writes_promptly = waited(ghosts, "write wait", is_asked & bvalid.negated)
        reads, reads_promptly = waited(ghosts, "read wait", (has_read | arvalid) & rvalid.negated)
        pending = {
            "has address": has_address + takes_address - answers,
            "has data": has_data + takes_data - answers,
            "has read": has_read + (arvalid & ports["s_axil_arready"]) - gives,
        }
        after = {
            **{name: new for each in self._channels for name, new in each.after(ports).items()},
            **(pending | writes | reads | self.region(ports, ghosts)._asdict()),
            "address": choose(takes_address, ports["s_axil_awaddr"], ghosts["address"]),
            "data": choose(takes_data, ports["s_axil_wdata"], ghosts["data"]),
            "strobes": choose(takes_data, ports["s_axil_wstrb"], ghosts["strobes"]),
        }
        claims = {
            "answered a write that it had not taken": bvalid.implies(has_address & has_data),
            "answered a read that it had not taken": rvalid.implies(has_read),
            "took a request before it had answered the one before": every(
                *(each <= 1 for each in pending.values())
            ),
            "did not answer a write": writes_promptly,
            "did not answer a read": reads_promptly,
            **self._answer.claim(ports, ghosts),
            **self._value.claim(ports, ghosts),
        }
        stalled = self._answer.has_stalled(ghosts) & self._value.has_stalled(ghosts)
        covers = {"a read and a write answered after a stall": stalled & answers & gives}
        assumed = self._address.holds(ports, ghosts) & self._data.holds(ports, ghosts)
        return Step(after, claims, covers, assumed)

    def invariants(self, inside: SymbolicFrame, ghosts: Ghosts) -> list[Int]:
        bvalid, rvalid, writes = (inside[f"s_axil_{n}"] for n in ("bvalid", "rvalid", "awready"))
        is_offered = self._address.has_stalled(ghosts) & self._data.has_stalled(ghosts)
        return [
            ghosts["has address"] == bvalid,
            ghosts["has data"] == bvalid,
            ghosts["has read"] == rvalid,
            writes.implies(is_offered & bvalid.negated),
            ghosts["write wait"] <= choose(bvalid, 2, writes),
            ghosts["read wait"] <= rvalid,
        ]
