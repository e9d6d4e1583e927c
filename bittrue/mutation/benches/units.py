"""Benches of the units that compute: the MAC array, the formula engine, the softmax and others."""

import itertools

import numpy as np

from bittrue.golden.ops import softmax
from bittrue.mutation.benches.bench import Bench
from bittrue.mutation.benches.script import Script, descriptor, host, packed, step, wrapped
from bittrue.rtlgen.descriptor import Gather, Opcode, Store, Unit


def _mac_array(s: Script) -> None:
    outs, ins, banks, bits, width, fast = (
        s.parameters[each]
        for each in ("OutLanes", "InLanes", "Banks", "WeightBits", "AccBits", "FastMac")
    )

    def extreme(size: int) -> int:
        return (1 << size - 1) - 1 if s.chance(0.1) else -1 << size - 1

    latency, sums = ins.bit_length() + 2, [0] * outs
    s.pulse(rst_i=1)
    for _ in range(3000):
        draw = s.signed if s.chance(0.7) else extreme
        terms, channels, zeros = ([draw(8) for _ in range(n)] for n in (ins, banks, outs))
        weights = [[draw(bits) for _ in range(ins)] for _ in range(outs)]
        input_zero, lanewise, valid, ends = s.signed(8), s.bits(1), s.chance(0.8), s.chance(0.2)
        zeros = [~zero if s.chance(0.5) else zero for zero in zeros]
        for out in range(outs if valid else 0):
            inputs = [channels[out % banks] if lanewise else terms[0], *terms[1:]]
            x_zero, w_zero = (0, 0) if fast else (input_zero, zeros[out])
            pairs = zip(inputs, weights[out], strict=True)
            sums[out] += sum((x - x_zero) * (w - w_zero) for x, w in pairs)
        flags = step(valid=valid, ends_tile=ends) | s.bits(5)
        s.expect(latency, step_o=flags)
        if valid and ends:
            s.expect(latency, sums_o=packed(sums, width))
            sums = [0] * outs
        s.set(step_i=flags, lanewise_i=lanewise, input_zero_i=input_zero, terms_i=packed(terms))
        s.set(channels_i=packed(channels), weight_zeros_i=packed(zeros))
        s.tick(weights_i=packed((w for row in weights for w in row), bits))
        if s.chance(0.005):  # a reset forgets the tile, and the steps on their way
            s.expected = [each for each in s.expected if each[0] <= s.now]
            for after in range(1, latency + 1):
                s.expect(after, step_o=0)
            sums = [0] * outs
            s.pulse(rst_i=1)


def _lut_multiply(s: Script) -> None:
    ends = (2 ** (s.parameters[each] - 1) for each in ("InputBits", "WeightBits"))
    for x, w in itertools.product(*(range(-end, end) for end in ends)):
        s.expect(1, product_o=x * w)
        s.tick(input_i=x, weight_i=w)


def _formula_alu(s: Script) -> None:
    width = s.parameters["Width"]
    s.set(enable_i=1)
    for _ in range(4000):
        opcode = Opcode(s.random.choice([Opcode.MUL_ADD, *range(Opcode.LOAD)]))
        a, b, c = (s.signed(width) for _ in "abc")
        places = s.bits(6) if s.chance(0.3) else 0
        match opcode:
            case Opcode.MUL_ADD:
                b = s.signed(s.parameters["FactorBits"])
                result = wrapped(a * b + c, width) >> places
            case Opcode.SHIFT_LEFT | Opcode.SHIFT_RIGHT:
                b = s.bits(6)
                result = a << b if opcode is Opcode.SHIFT_LEFT else a >> b
            case Opcode.BIT_LENGTH:
                a = max(a, ~a)
                result = a.bit_length() >> places
            case _:
                b = wrapped(a + s.random.randint(-1, 1), width) if s.chance(0.3) else b
                results = {Opcode.MIN: min(a, b), Opcode.MAX: max(a, b), Opcode.AND: a & b}
                results |= {Opcode.LESS: a < b, Opcode.SELECT: a if c else b}
                result = results[opcode] >> places
        s.expect(7, value_o=result)
        s.tick(opcode_i=opcode, places_i=places, a_i=a, b_i=b, c_i=c)


def _formula_results(s: Script) -> None:
    width = s.parameters["Width"]
    s.pulse(rst_i=1)
    for _ in range(300):
        # A count near its limit cannot be run to its end, but must not end early.
        warm_up, period, outputs = (
            s.random.randint(1, 4) + s.chance(0.1) * 2 ** (most - s.bits(1))
            for most in (14, 26, 26)
        )
        warm_up -= s.bits(1)
        gather, start = Gather(s.bits(2)), s.signed(width)
        interleave = 1 if gather else s.random.choice([1, period, min(2, period)])
        size = s.random.choice([n for n in (1, 2, 4, 8) if 8 * n < 2 * width])
        fields = {"warm_up": s.field(warm_up - 1, 16), "outputs": s.field(outputs - 2, 28)}
        fields |= {"period": s.field(period - 1, 27), "interleave": s.field(interleave, 27)}
        fields |= {"byte_mask": 2**size - 1, "gather": gather}
        s.set(pass_i=descriptor(**fields, start=start))
        s.pulse(start_i=1)
        total = start
        for place in range(-warm_up, 16 - warm_up):
            value = s.signed(width)
            if place >= 0:
                total = (
                    value,
                    wrapped(total + value, width),
                    max(total, value),
                    min(total, value),
                )[gather]
            completes = place >= 0 and place % period >= period - interleave
            outputs -= completes
            s.expect(carried_o=start if completes or place < 0 else value, finished_o=not outputs)
            for n in range(size):
                s.expect(1 + n, valid_o=completes, last_o=not outputs and n == size - 1)
                s.expect(1 + n, **({"byte_o": total >> 8 * n} if completes else {}))
            total = start if completes else total
            s.pulse(valid_i=1, value_i=value)
            s.tick(size - 1 + s.bits(1))
            if not outputs:
                break
        s.tick(2)


def _softmax(s: Script) -> None:
    lanes = s.parameters["Beat"]

    def sweep(row: list[int], entries: list[int], keeps: bool) -> None:
        for first in range(0, len(row), lanes):
            last, used = first + lanes >= len(row), len(row[first : first + lanes])
            values, words = (
                [*each[first : first + lanes], *[junk] * (lanes - used)]
                for each, junk in ((row, 127), (entries, 2**31 - 1))
            )
            s.expect(keeps_o=keeps)
            s.set(2, entries_i=packed(words, 32))
            s.set(bytes_i=packed(values))
            flags = step(valid=1, ends_tile=1, in_last_tile=last, ends_pixel=last)
            s.pulse(step_i=flags, mask_i=2**used - 1, ends_pixel_i=last, ends_row_i=last)

    s.set(first_factor_i=-softmax.RECIPROCAL_START[1] // 2)
    s.pulse(rst_i=1)
    for _ in range(80):
        length = s.random.choice([s.random.randint(1, 9)] * 6 + [s.random.randint(10, 600), 1100])
        s.set(pass_i=descriptor(is_softmax=1, last_tile_lanes=(length - 1) % lanes + 1))
        s.pulse(start_i=1)
        for _ in range(1 if length > 9 else 4):
            top = s.signed(8)
            row = [s.random.randint(-128, top) for _ in range(length)]
            entries = [softmax.ONE, *(s.signed(31) % 2**31 for _ in row[1:])]
            s.random.shuffle(entries)
            sweep(row, entries, keeps=False)
            s.tick(lanes)
            s.expect(offsets_o=packed([max(row) + 128] * lanes), hold_o=0)
            sweep(row, entries, keeps=False)
            s.expect(hold_o=1)
            s.tick(60)
            total = sum((each >> softmax.SUM_SHIFT - 1) + 1 >> 1 for each in entries)
            bits = min(total, softmax.SUM_LIMIT).bit_length()
            s.expect(hold_o=0, shift_o=64 | bits + 3 + 14)
            if total < softmax.SUM_LIMIT:
                inverse = 2 * int(softmax.reciprocal(np.array(total << 31 - bits)))
                s.expect(multiplier_o=min(inverse, softmax.ONE))
            sweep(row, entries, keeps=True)
            s.tick(5)


def _max(s: Script) -> None:
    lanes, beat = s.parameters["Lanes"], s.parameters["Beat"]
    for _ in range(200):
        tile = [[s.signed(8) for _ in range(lanes)] for _ in range(s.random.randint(lanes, 8))]
        for n, row in enumerate(tile):
            s.tick(first_i=n == 0, last_i=n == len(tile) - 1, bytes_i=packed(row))
        s.set(last_i=0)
        largest = [max(column) for column in zip(*tile, strict=True)]
        for n in range(lanes // beat):
            s.expect(1 + n, beat_o=packed(largest[n * beat :][:beat]))


def _arg_max(s: Script) -> None:
    s.pulse(start_i=1)
    for length in [*range(1, 9)] * 10 + [2 ** s.parameters["IndexBits"]] * 6:
        top, size = s.signed(8), s.random.choice([4, 8])
        row = [s.random.randint(-128, top) for _ in range(length)]
        if length > 8 and top < 127:
            row[-s.random.randint(1, 100)] = top + 1
        for byte in range(size):
            for n, value in enumerate(row):
                flags = step(valid=1, ends_tile=n == length - 1, in_last_tile=byte == size - 1)
                s.tick(first_i=n == 0, step_i=flags, byte_i=value)
            s.expect(1, index_byte_o=row.index(max(row)) >> 8 * byte)


def _elementwise(s: Script) -> None:
    lanes, bits = s.parameters["Lanes"], s.parameters["TableBits"]
    stored: dict[tuple[int, int], int] = {}

    def entry(memory: int, word: int, width: int) -> int:
        """Return a memory's word. On its first use, the host writes it and reads a byte back."""
        if (memory, word) not in stored:
            value = stored[memory, word] = s.signed(width)
            for byte in range(width // 8):
                s.tick(host_i=host(1 << memory, word, byte, value >> 8 * byte & 255))
            s.tick(4, host_i=host(1 << memory, word))
            s.expect(host_byte_o=value)
            s.tick(host_i=0)
        return stored[memory, word]

    def looked_up(lane: int, page: int, value: int) -> int:
        return entry(Store.TABLE.number + lane, 256 * page + (value + 128) % 256, bits)

    for _ in range(400):
        unit, fill, second_zero = s.random.choice([*Unit]), s.signed(8), s.signed(8)
        length = {Unit.PRODUCT: 2, Unit.PAIR: 2, Unit.TABLE: 1 + s.bits(1)}.get(unit, s.bits(2) + 1)
        length += 200 * (unit is Unit.ARG_MAX and s.chance(0.2))
        tile = [[s.signed(8) for _ in range(lanes)] for _ in range(length)]
        if length > 200:
            tile = [*([min(x, 126) for x in row] for row in tile), [127] * lanes]
        columns, offsets = [*zip(*tile, strict=True)], [s.bits(8) for _ in range(lanes)]
        page = s.bits(1) if unit is Unit.PAIR else s.random.randint(0, 4 - min(length, 2))
        match unit:
            case Unit.MAX:
                values = [max(column) for column in columns]
            case Unit.ARG_MAX:
                values = [wrapped(columns[0].index(max(columns[0])), 8)] * lanes
            case Unit.PRODUCT:
                values = [(a - fill) * (b - second_zero) for a, b in columns]
            case Unit.PAIR:
                pair = page << 16 | packed(x + 128 for x in columns[0][::-1])
                values = [entry(Store.PAIR.number, pair, 8)] * lanes
            case Unit.TABLE:
                values = [
                    wrapped(
                        sum(
                            looked_up(n, page + k, x - offsets[n]) for k, x in enumerate(own[::-1])
                        ),
                        bits,
                    )
                    for n, own in enumerate(columns)
                ]
            case _:
                values = [0] * lanes
        fields = {"unit": unit, "fill": fill, "second_zero": second_zero, "table_page": page}
        s.set(pass_i=descriptor(**fields), offsets_i=packed(offsets))
        s.pulse(start_i=1)
        for n, row in enumerate(tile, 1):
            s.pulse(bytes_i=packed(row), step_i=step(valid=1, ends_tile=n == len(tile)))
        s.expect(4, values_o=packed(values, 32))
        s.tick(5, bytes_i=s.bits(8 * lanes), step_i=s.bits(6))
        s.tick(step_i=0)


def _no_units(s: Script) -> None:
    """Check that a unit which is left out gives zeros."""
    s.tick(8)
    for unit in Unit:
        s.set(pass_i=descriptor(unit=unit), step_i=step(valid=1, ends_tile=1))
        for _ in range(8):
            s.expect(values_o=0, host_byte_o=0)
            s.tick(bytes_i=s.bits(16))


def _lut_lanes(s: Script) -> None:
    """Count the multipliers that use no DSP. The products would not show a wrong choice."""
    s.expect(1, lut_lanes_o=s.parameters["LutLanes"])


def _raw_sums(s: Script) -> None:
    beat, width = s.parameters["Beat"], s.parameters["SumBits"]
    for _ in range(400):
        sums, biases = ([s.signed(width) for _ in range(beat)] for _ in "sb")
        words = packed((wrapped(a + b, width) for a, b in zip(sums, biases, strict=True)), 32)
        quarter = s.bits(2)
        s.expect(2, bytes_o=words >> 8 * beat * quarter)
        s.tick(quarter_i=quarter, sums_i=packed(sums, width), biases_i=packed(biases, width))


def _array(outs: int, ins: int, bits: int, width: int, fast: int, ternary: int, luts: int) -> Bench:
    sizes = {"OutLanes": outs, "InLanes": ins, "Banks": max(ins, 2), "WeightBits": bits}
    options = {"AccBits": width, "FastMac": fast, "Ternary": ternary, "LutLanes": luts}
    return Bench("bt_mac_array", _mac_array, sizes | options)


_EVERY_UNIT = {"Lanes": 2, "Beat": 2, "IndexBits": 8, "TablePages": 4, "TableBits": 24}
_EVERY_UNIT |= {"PairTables": 2, "WriteBytes": 1, "ReadBack": 1}
_NO_UNIT = dict.fromkeys(("HasMax", "HasProduct", "IndexBits", "TablePages", "PairTables"), 0)
_NO_UNIT |= {"Lanes": 2, "Beat": 2}
BENCHES = [
    _array(outs=3, ins=4, bits=8, width=32, fast=0, ternary=0, luts=5),
    _array(outs=2, ins=2, bits=2, width=32, fast=1, ternary=1, luts=0),
    _array(outs=1, ins=4, bits=8, width=17, fast=1, ternary=0, luts=0),
    _array(outs=2, ins=1, bits=4, width=12, fast=0, ternary=0, luts=1),
    *(
        Bench("bt_lut_multiply", _lut_multiply, {"InputBits": x, "WeightBits": w, "ProductBits": p})
        # The last is cut to a narrow accumulator.
        for x, w, p in [(8, 4, 12), (8, 8, 16), (8, 2, 10), (9, 9, 18), (8, 8, 9)]
    ),
    *(
        Bench("bt_formula_alu", _formula_alu, {"Width": width, "FactorBits": factor})
        for width, factor in [(64, 64), (49, 17), (9, 9)]
    ),
    *(Bench("bt_formula_results", _formula_results, {"Width": width}) for width in (64, 21)),
    *(Bench("bt_softmax", _softmax, {"Beat": beat}) for beat in (8, 1, 2)),
    Bench("bt_elementwise", _elementwise, _EVERY_UNIT),
    *(Bench("bt_elementwise", _no_units, _NO_UNIT | {"ReadBack": n}) for n in (0, 1)),
    *(Bench("bt_mac_products", _lut_lanes, {"Lanes": 5, "LutLanes": n}) for n in (1, 3)),
    Bench("bt_max", _max, {"Lanes": 4, "Beat": 2}),
    Bench("bt_arg_max", _arg_max, {"IndexBits": 9}),
    Bench("bt_raw_sums", _raw_sums, {"Beat": 2, "SumBits": 20}),
]
