"""Random AIR programs on floats, vectors and structs, with calls and thread memory."""

from support.air_jit import Body

BITS = {"i8": 8, "i16": 16, "i32": 32, "half": 16, "float": 32}
SUFFIXES = {"half": "f16", "float": "f32"}
PREDICATES = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"
UNARY = ("fabs", "sqrt", "floor", "ceil", "trunc", "rint", "round")
RECORD = "{ i8, [2 x <3 x float>], <{ i8, <2 x i16> }>, half }"
FIELDS = {"0": (1, "i8"), "1, 0": (3, "float"), "1, 1": (3, "float"), "2, 1": (2, "i16")}
FIELDS["3"] = (1, "half")
SLOT = 16  # bytes of y for each value
# Called with lanes on both sides of its branch.
FUNCTIONS = f"""
define {RECORD} @either(i1 %first, {RECORD} %a, ptr byval({RECORD}) %p) {{
  br i1 %first, label %early, label %late
late:
  %b = load {RECORD}, ptr %p
  store i8 0, ptr %p
  ret {RECORD} %b
early:
  ret {RECORD} %a
}}"""


def spell(count, element):
    return element if count == 1 else f"<{count} x {element}>"


class RandomValues(Body):
    """Thread n reads the 256 bytes of x at 256n, and stores every value in its own row of y."""

    def __init__(self, rng, size):
        super().__init__()
        self.rng, self.pool = rng, {}
        self.input = self.emit("getelementptr [256 x i8], ptr addrspace(1) %x, i32 %gid")
        self.record = "zeroinitializer"
        kinds = [self._arithmetic] * 3 + [self._convert, self._lanes, self._struct, self._bitcast]
        for slot in range(size):
            count, element = rng.choice([1, 2, 3, 4]), rng.choice([*BITS, "float", "float"])
            value, count, element = rng.choice(kinds)(count, element)
            t = spell(count, element)
            if element in SUFFIXES:  # which NaN results is left open
                is_nan = self.emit(f"fcmp uno {t} {value}, {value}")
                value = self._select(count, is_nan, t, "zeroinitializer", value)
            self.pool.setdefault(t, []).append(value)
            row = f"[{size} x [{SLOT} x i8]], ptr addrspace(1) %y, i32 %gid, i32 {slot}"
            self.lines.append(
                f"store {t} {value}, ptr addrspace(1) {self.emit(f'getelementptr {row}')}"
            )
        self.text = "\n".join([*self.lines, "ret void"])

    def _select(self, count, condition, t, yes, no):
        return self.emit(f"select {spell(count, 'i1')} {condition}, {t} {yes}, {t} {no}")

    def _pick(self, count, element):
        rng, t = self.rng, spell(count, element)
        if t in self.pool and rng.random() < 0.5:
            return rng.choice(self.pool[t])
        if rng.random() < 0.15:
            numbers = [rng.randint(-40, 40) for _ in range(count)]
            texts = [str(n / 8 if element in SUFFIXES else n) for n in numbers]
            return texts[0] if count == 1 else f"<{', '.join(f'{element} {n}' for n in texts)}>"
        at = self.emit(
            f"getelementptr i8, ptr addrspace(1) {self.input}, i32 {rng.randrange(60) * 4}"
        )
        return self.emit(f"load {t}, ptr addrspace(1) {at}, align 4")

    def _arithmetic(self, count, element):
        rng, t = self.rng, spell(count, element)
        a, b, c = (self._pick(count, element) for _ in range(3))
        suffix = f"v{count}" * (count > 1) + SUFFIXES.get(element, element)
        if element not in SUFFIXES:
            choices = [f"{name} {t} {a}, {b}" for name in ("add", "mul", "xor")]
            choices.append(f"call {t} @llvm.smax.{suffix}({t} {a}, {t} {b})")
        elif rng.random() < 0.25:
            holds = self.emit(f"fcmp {rng.choice(PREDICATES.split())} {t} {a}, {b}")
            return self._select(count, holds, t, a, c), count, element
        else:
            choices = [f"{name} {t} {a}, {b}" for name in ("fadd", "fsub", "fmul", "fdiv", "frem")]
            choices += [f"fneg {t} {a}", f"call {t} @llvm.{rng.choice(UNARY)}.{suffix}({t} {a})"]
            choices.append(
                f"call {t} @llvm.{rng.choice(['minimum', 'maximum'])}.{suffix}({t} {a}, {t} {b})"
            )
            if element == "float":
                choices.append(f"call {t} @llvm.fma.{suffix}({t} {a}, {t} {b}, {t} {c})")
        return self.emit(rng.choice(choices)), count, element

    def _convert(self, count, element):
        source = self.rng.choice([other for other in BITS if other != element])
        value, s, wider = (
            self._pick(count, source),
            spell(count, source),
            BITS[element] > BITS[source],
        )
        if source not in SUFFIXES:
            integer = ["sext", "zext"] if wider else ["trunc"]
            opcode = self.rng.choice(["sitofp", "uitofp"] if element in SUFFIXES else integer)
        elif element in SUFFIXES:
            opcode = "fpext" if wider else "fptrunc"
        else:  # out of range, the result would be poison
            opcode, low = self.rng.choice([("fptosi", "-127.0"), ("fptoui", "0.0")])
            for predicate, limit in (("ogt", low), ("olt", "127.0")):
                bound = limit if count == 1 else f"splat ({source} {limit})"
                inside = self.emit(f"fcmp {predicate} {s} {value}, {bound}")
                value = self._select(count, inside, s, value, bound)
        return self.emit(f"{opcode} {s} {value} to {spell(count, element)}"), count, element

    def _bitcast(self, count, element):
        bits = count * BITS[element]
        source = self.rng.choice([other for other in BITS if bits % BITS[other] == 0])
        n = bits // BITS[source]
        value = self._pick(n, source)
        return (
            self.emit(f"bitcast {spell(n, source)} {value} to {spell(count, element)}"),
            count,
            element,
        )

    def _lanes(self, count, element):
        rng, t = self.rng, spell(4, element)
        a, b = self._pick(4, element), self._pick(4, element)
        first, second = (
            rng.choice([rng.randrange(4), self.emit(f"and i8 {self._pick(1, 'i8')}, 3")])
            for _ in "ab"
        )
        a = self.emit(f"insertelement {t} {a}, {element} {self._pick(1, element)}, i8 {first}")
        if count == 1:
            return self.emit(f"extractelement {t} {a}, i8 {second}"), count, element
        mask = ", ".join(f"i32 {rng.randrange(8)}" for _ in range(count))
        return (
            self.emit(f"shufflevector {t} {a}, {t} {b}, <{count} x i32> <{mask}>"),
            count,
            element,
        )

    def _struct(self, *_):
        before = self.record
        for path, field in self.rng.sample(list(FIELDS.items()), 3):
            inserted = f"{spell(*field)} {self._pick(*field)}, {path}"
            self.record = self.emit(f"insertvalue {RECORD} {self.record}, {inserted}")
        first, second = self.emit(f"alloca {RECORD}"), self.emit(f"alloca {RECORD}")
        self.lines.append(f"store {RECORD} {self.record}, ptr {first}")
        self.lines.append(
            f"call void @llvm.memcpy.p0.p0.i64(ptr {second}, ptr {first}, i64 64, i1 0)"
        )
        which = self.resize(self._pick(1, "i8"), 8, 1)
        chosen = self.emit(
            f"call {RECORD} @either(i1 {which}, {RECORD} {before}, ptr byval({RECORD}) {second})"
        )
        self.record = self.emit(f"load {RECORD}, ptr {second}")
        path, field = self.rng.choice(list(FIELDS.items()))
        return self.emit(f"extractvalue {RECORD} {chosen}, {path}"), *field
