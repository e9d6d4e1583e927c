"""Upload an image to a board's SDRAM, run it, and check that it stays as it was sent."""

from bittrue.base.progress import Status
from bittrue.bringup.memories import LOGIC, complement, flipped, held
from bittrue.bringup.sdram import TIMING, cell_fault
from bittrue.golden.graph import Tensors
from bittrue.rtlgen.external import abi
from bittrue.rtlgen.external.abi import Register
from bittrue.rtlgen.external.compiler import Compiled
from bittrue.rtlgen.external.image import read_layout
from bittrue.tb.board.link import HangError
from bittrue.tb.board.port import BoardError
from bittrue.tb.board.programmable import ProgrammableLink

SUSPECTS = f"{LOGIC} If that does not help, suspect the SDRAM under mixed traffic. {TIMING}"

_PROGRESS_BYTES = 2**16


class Image:
    """One compiled model, in a region that starts at the SDRAM's first byte."""

    def __init__(self, board: ProgrammableLink, compiled: Compiled) -> None:
        self.compiled, self._board, self._layout = compiled, board, read_layout(compiled.image)
        self.sends = [run.send for run in compiled.passes if run.send]
        header = self._layout.header
        self._state = slice(header.state, header.state + header.state_bytes)

    def upload(self, status: Status) -> None:
        board, image = self._board, self.compiled.image
        for at in range(0, len(image), _PROGRESS_BYTES):
            status(f"uploading the image: {at / len(image):.0%} of {len(image):,} bytes")
            board.write(at, image[at : at + _PROGRESS_BYTES])
        status("checking the image")
        self.check("after the upload")
        board.write_register(Register.BASE, 0)
        board.write_register(Register.SIZE, self.compiled.region_bytes)
        board.write_register(Register.INTERRUPT_ENABLE, 1)

    def check(self, when: str) -> None:
        """Put back the model's first state, and compare the whole image's checksums."""
        image, size = self.compiled.image, self._board.geometry.word_bytes
        self.restore()
        if (got := self._held(0, image)) != image:
            word = next(n for n in range(len(image)) if got[n] != image[n]) // size
            ours, right = (int.from_bytes(x[word * size :][:size], "little") for x in (got, image))
            raise cell_fault(self._board, word, ours ^ right, f"in the image {when}")

    def state(self) -> bytes:
        return self._board.read(self._state.start, self._state.stop - self._state.start)

    def restore(self, state: bytes | None = None) -> None:
        """Write a state that was read earlier, or else the model's first."""
        self._board.write(self._state.start, state or self.compiled.image[self._state])

    def expected(self, golden: Tensors) -> list[bytes]:
        return [flipped(golden[send.tensor], send.sign_flip) for send in self.sends]

    def run(self, golden: Tensors) -> tuple[list[bytes], int]:
        """Return the outputs and the cycles. Every output bit starts out wrong."""
        board, layout, expected = self._board, self._layout, self.expected(golden)
        given = self.compiled.streams.input(golden, 1).tobytes()
        for offset, size in layout.inputs:
            board.write(offset, given[:size])
            given = given[size:]
        outputs = [(span.offset, data) for span, data in zip(layout.outputs, expected, strict=True)]
        for offset, data in outputs:
            board.write(offset, complement(data))
        try:
            cycles = board.link.run(board.description.cycle_limit(self.compiled))
        except HangError as hang:
            board.link.hello()
            raise self._stopped(str(hang), board.finished_passes()) from None
        status = board.read_register(Register.STATUS)
        if status != abi.Status.DONE:
            error = abi.ERROR_MEANINGS.get((status & abi.Status.ERROR) >> abi.ERROR_SHIFT)
            why = f"the core ended with the status {status:#x}: {error or 'an unknown error'}"
            raise self._stopped(why, board.read_register(Register.PASSES))
        return [self._held(offset, data) for offset, data in outputs], cycles

    def _stopped(self, why: str, passes: int) -> BoardError:
        """A damaged image is the likelier cause, so that is ruled out first."""
        self.check("after a run that failed")
        entries = self.compiled.entries
        layer = self.compiled.program.layer_name(entries[min(passes, len(entries) - 1)])
        return BoardError(f"{why}, in {layer}", SUSPECTS)

    def _held(self, address: int, expected: bytes) -> bytes:
        parts = self._board.parts(address, len(expected))
        return b"".join(held(self._board.link, page, expected[s], at) for page, at, s in parts)
