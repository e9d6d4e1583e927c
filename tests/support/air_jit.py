"""LLVM's CPU JIT as the judge of the AIR interpreter, and random programs to give both."""

import ctypes
import re

from llvmlite import binding as llvm

from support.air import TRIPLE

WIDTHS = (1, 8, 16, 32, 64)
ODD_WIDTHS = (2, 7, 13, 24, 31, 33, 48, 63)
BINARY = "add sub mul and or xor shl lshr ashr udiv urem sdiv srem"
PREDICATES = "eq ne ult ule ugt uge slt sle sgt sge"
# Name: the number of integer operands.
LLVM_INTRINSICS = {
    **dict.fromkeys(["abs", "ctlz", "cttz", "ctpop", "bitreverse", "bswap"], 1),
    **dict.fromkeys(["smin", "smax", "umin", "umax"], 2),
    **dict.fromkeys(["sadd.sat", "uadd.sat", "ssub.sat", "usub.sat"], 2),
    **dict.fromkeys(["fshl", "fshr"], 3),
}
AIR_BIT_INTRINSICS = {
    "clz": "ctlz",
    "ctz": "cttz",
    "popcount": "ctpop",
    "reverse_bits": "bitreverse",
}
TAKE_A_FLAG = {"llvm.abs", "llvm.ctlz", "llvm.cttz", "air.clz", "air.ctz"}
# Apple's intrinsics over unbounded integers, as (operation, left, right) trees.
AIR_INTRINSICS = {
    "abs": ("smax", "a", ("sub", 0, "a")),
    "abs_diff": ("smax", ("sub", "a", "b"), ("sub", "b", "a")),
    "min": ("smin", "a", "b"),
    "max": ("smax", "a", "b"),
    "min3": ("smin", ("smin", "a", "b"), "c"),
    "max3": ("smax", ("smax", "a", "b"), "c"),
    "median3": ("smin", ("smax", "a", "b"), ("smin", ("smax", "a", "c"), ("smax", "b", "c"))),
    "clamp": ("smin", ("smax", "a", "b"), "c"),
    "mul_hi": ("ashr", ("mul", "a", "b"), "bits"),
    "mad_hi": ("add", ("ashr", ("mul", "a", "b"), "bits"), "c"),
    "hadd": ("ashr", ("add", "a", "b"), 1),
    "rhadd": ("ashr", ("add", ("add", "a", "b"), 1), 1),
    "add_sat": ("smin", ("smax", ("add", "a", "b"), "low"), "high"),
    "sub_sat": ("smin", ("smax", ("sub", "a", "b"), "low"), "high"),
    "mad_sat": ("smin", ("smax", ("add", ("mul", "a", "b"), "c"), "low"), "high"),
}


def air_arity(name):
    return len(set(re.findall(r"'([abc])'", repr(AIR_INTRINSICS[name]))))


def run_on_cpu(text, buffers, threads):
    """Calls k(*buffers, thread) for each thread, on copies of the buffers."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    text = text.replace(TRIPLE, llvm.get_process_triple())
    text = re.sub(r"target datalayout.*", "", text)
    text = re.sub(r"declare \w+ @air\.([\w.]+)\.i(\d+)\(.*", _define, text)
    module = llvm.parse_assembly(text)
    features = llvm.get_host_cpu_features().flatten()  # or a half would need a runtime library
    machine = llvm.Target.from_default_triple().create_target_machine(features=features, opt=0)
    module.data_layout = str(machine.target_data)
    module.verify()
    with llvm.create_mcjit_compiler(module, machine) as engine:
        engine.finalize_object()
        prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(buffers), ctypes.c_uint32)
        kernel = prototype(engine.get_function_address("k"))
        copies = {name: array.copy() for name, array in buffers.items()}
        for thread in range(threads):
            kernel(*(array.ctypes.data for array in copies.values()), thread)
    return copies


def _define(declaration):
    """An air.* intrinsic in plain LLVM, in a type so wide that nothing overflows."""
    name, bits = declaration[1], int(declaration[2])
    t = f"i{bits}"
    if name == "rotate":
        call = f"call {t} @llvm.fshl.{t}({t} %a, {t} %a, {t} %b)"
        return f"define {t} @air.rotate.{t}({t} %a, {t} %b) {{ %r = {call} ret {t} %r }}"
    if name in AIR_BIT_INTRINSICS:
        flag = ", i1 %flag" * (f"air.{name}" in TAKE_A_FLAG)
        call = f"@llvm.{AIR_BIT_INTRINSICS[name]}.{t}({t} %a{flag.replace('%flag', 'false')})"
        return f"define {t} @air.{name}.{t}({t} %a{flag}) {{ %r = call {t} {call} ret {t} %r }}"
    stem, sign = name.split(".")
    operands = "abc"[: air_arity(stem)]
    low = -(2 ** (bits - 1)) if sign == "s" else 0
    leaves = {"bits": bits, "low": low, "high": low + 2**bits - 1}
    leaves |= {x: f"%wide.{x}" for x in operands}
    lines = [f"%wide.{x} = {'s' if sign == 's' else 'z'}ext {t} %{x} to i192" for x in operands]

    def emit(tree):
        if not isinstance(tree, tuple):
            return leaves.get(tree, tree)
        operation, left, right = tree[0], emit(tree[1]), emit(tree[2])
        if operation in ("smin", "smax"):
            text = f"call i192 @llvm.{operation}.i192(i192 {left}, i192 {right})"
        else:
            text = f"{operation} i192 {left}, {right}"
        lines.append(f"%t{len(lines)} = {text}")
        return f"%t{len(lines) - 1}"

    lines.append(f"%r = trunc i192 {emit(AIR_INTRINSICS[stem])} to {t}")
    header = f"define {t} @air.{name}.{t}({', '.join(f'{t} %{x}' for x in operands)}) {{"
    return "\n".join([header, *lines, f"ret {t} %r }}"])


def corners(bits):
    top = 2 ** (bits - 1)
    values = (0, 1, 2, 3, bits - 1, bits, top - 1, top, top + 1, -2, -1, 1 << (bits // 2))
    return sorted({value % 2**bits for value in values})


class Body:
    """Writes instructions that LLVM defines for all operands."""

    def __init__(self):
        self.lines = []
        self.count = 0

    def emit(self, text):
        self.count += 1
        self.lines.append(f"  %v{self.count} = {text}")
        return f"%v{self.count}"

    def resize(self, value, source, target, extension="zext"):
        opcode = "bitcast" if source == target else "trunc" if source > target else extension
        return self.emit(f"{opcode} i{source} {value} to i{target}")

    def apply(self, operation, bits, a, b, c):
        """An operation of `operations(bits)`. The result has `bits` bits."""
        t = f"i{bits}"
        if operation in PREDICATES.split():
            return self.resize(self.emit(f"icmp {operation} {t} {a}, {b}"), 1, bits, "sext")
        if operation == "select":
            return self.emit(f"select i1 {self.resize(c, bits, 1)}, {t} {a}, {t} {b}")
        if operation == "freeze":
            return self.emit(f"freeze {t} {a}")
        if operation in ("shl", "lshr", "ashr"):
            b = self.emit(f"urem {t} {b}, {bits}")
        if operation[1:] in ("div", "rem"):
            bad = self.emit(f"icmp eq {t} {b}, 0")
            if operation[0] == "s":
                lowest = self.emit(f"icmp eq {t} {a}, {-(2 ** (bits - 1))}")
                minus_one = self.emit(f"icmp eq {t} {b}, -1")
                bad = self.emit(f"or i1 {bad}, {self.emit(f'and i1 {lowest}, {minus_one}')}")
            a = self.emit(f"select i1 {bad}, {t} 0, {t} {a}")
            b = self.emit(f"select i1 {bad}, {t} 1, {t} {b}")
        if "." not in operation:
            return self.emit(f"{operation} {t} {a}, {b}")
        family, name = operation.split(".", 1)
        if family == "llvm":
            arity = LLVM_INTRINSICS[name]
        elif name == "rotate":
            arity = 2
        else:
            arity = 1 if name in AIR_BIT_INTRINSICS else air_arity(name[:-2])
        operands = [f"{t} {x}" for x in (a, b, c)[:arity]]
        operands += ["i1 false"] * (operation in TAKE_A_FLAG)
        return self.emit(f"call {t} @{operation}.{t}({', '.join(operands)})")


def operations(bits):
    names = [*BINARY.split(), *PREDICATES.split(), "select", "freeze"]
    if bits == 1:
        names = [name for name in names if name not in ("sdiv", "srem")]  # 1 is -1: all overflow
    names += [f"llvm.{name}" for name in LLVM_INTRINSICS if name != "bswap" or bits % 16 == 0]
    if bits in (8, 16, 32, 64):
        names += [f"air.{name}" for name in (*AIR_BIT_INTRINSICS, "rotate")]
        names += [f"air.{name}.{sign}" for name in AIR_INTRINSICS for sign in "su"]
    return names


class RandomProgram(Body):
    """A random control-flow graph, irreducible loops included, with data-dependent branches.

    Thread n reads anywhere in the 256 bytes of %x, and owns bytes 64n to 64n + 63 of %y. Every
    value is mixed into a hash that it stores last. Backward branches need fuel, so it ends.
    """

    def __init__(self, rng, size=9):
        super().__init__()
        self.rng = rng
        self.widths = [*rng.sample(WIDTHS, 3), rng.choice(ODD_WIDTHS)]
        self.successors = [self._successors(block, size) for block in range(size)] + [[]]
        self.predecessors = [
            [source for source, targets in enumerate(self.successors) for t in targets if t == n]
            for n in range(size + 1)
        ]
        self.values, self.state, self.phis, bodies = {}, {}, {}, {}
        for block, dominators in enumerate(self._dominators()):
            self.lines = bodies[block] = []
            self.pool = [value for d in sorted(dominators - {block}) for value in self.values[d]]
            self._block(block)
        self.text = "\n".join(
            line for n, lines in bodies.items() for line in [f"b{n}:", *self._phis(n), *lines]
        )

    def _successors(self, block, size):
        """The next block always comes first, so all are reached and dominators come earlier."""
        count = self.rng.choice([0, 1, 1, 1, 3])
        return [block + 1, *(self.rng.randint(1, size) for _ in range(count))]

    def _dominators(self):
        blocks = range(len(self.successors))
        sets = [{0}] + [set(blocks) for _ in blocks[1:]]
        for _ in blocks:
            for n in blocks[1:]:
                sets[n] = {n} | set.intersection(*(sets[p] for p in self.predecessors[n]))
        return sets

    def _phis(self, block):
        for name, bits in self.phis[block]:
            role = name.split(".")[0]
            chosen = {}
            for source in self.predecessors[block]:
                # Often another phi of the same block: a swap, or a longer cycle.
                nearest = self.phis[source] if self.rng.random() < 0.5 else []
                self.pool = nearest or self.values[source]
                chosen[source] = self.state[source].get(role) or self._pick(bits)
            pairs = ", ".join(f"[{chosen[p]}, %b{p}]" for p in self.predecessors[block])
            yield f"  {name} = phi i{bits} {pairs}"

    def _pick(self, bits):
        names = [name for name, width in self.pool if width == bits]
        if names and self.rng.random() < 0.85:
            return self.rng.choice(names)
        return str(self.rng.choice([*corners(bits), self.rng.getrandbits(bits)]))

    def _keep(self, value, bits):
        self.pool.append((value, bits))
        wide = self.resize(value, bits, 64)
        self.hash = self.emit(f"add i64 {self.emit(f'mul i64 {self.hash}, 1099511628211')}, {wide}")

    def _block(self, block):
        rng = self.rng
        if block == 0:
            self.phis[0] = []
            self.own = self.emit("getelementptr [64 x i8], ptr addrspace(1) %y, i32 %gid")
            self.hash, fuel = self.emit("zext i32 %gid to i64"), "20"
            for bits in self.widths * 2:
                self._keep(self.resize(self._load(64), 64, bits), bits)
        else:
            self.hash, fuel = f"%hash.{block}", f"%fuel.{block}"
            phis = [(f"%p{n}.{block}", bits) for n, bits in enumerate(self.widths * 2)]
            self.phis[block] = [(self.hash, 64), (fuel, 32), *phis]
            for value, bits in phis:
                self._keep(value, bits)
        for _ in range(rng.randint(1, 6)):
            self._statement(rng.choice(self.widths))
        fuel = self.emit(f"sub i32 {fuel}, 1")
        self.values[block], self.state[block] = self.pool, {"%hash": self.hash, "%fuel": fuel}
        self._terminate(self.successors[block], fuel)

    def _random_bits(self, bits):
        return self.resize(self.emit(f"lshr i64 {self.hash}, {self.rng.randrange(4)}"), 64, bits)

    def _address(self, bits, base, space, index_bits):
        """A signed index from the middle of 2**index_bits elements."""
        pointer = f"ptr addrspace({space})"
        middle = self.emit(f"getelementptr i{bits}, {pointer} {base}, i32 {2 ** (index_bits - 1)}")
        index = f"i{index_bits} {self._random_bits(index_bits)}"
        return f"{pointer} {self.emit(f'getelementptr i{bits}, {pointer} {middle}, {index}')}"

    def _load(self, bits):
        return self.emit(f"load i{bits}, {self._address(bits, '%x', 2, 5)}")

    def _statement(self, bits):
        rng, other = self.rng, self.rng.choice(self.widths)
        kind = rng.choice(["cast", "memory", "operation", "operation", "operation"])
        if kind == "cast":
            value = self.resize(self._pick(other), other, bits, rng.choice(["zext", "sext"]))
        elif kind == "memory" and bits % 8 == 0 and bits in WIDTHS:
            address = self._address(bits, self.own, 1, 2)
            self.lines.append(f"  store i{bits} {self._pick(bits)}, {address}")
            value = self.emit(f"load i{bits}, {self._address(bits, self.own, 1, 2)}")
            self._keep(self._load(bits), bits)
        else:
            operands = [self._pick(bits) for _ in range(3)]
            value = self.apply(rng.choice(operations(bits)), bits, *operands)
        self._keep(value, bits)

    def _terminate(self, targets, fuel):
        if not targets:
            last = self.emit(f"getelementptr i64, ptr addrspace(1) {self.own}, i32 7")
            self.lines += [f"  store i64 {self.hash}, ptr addrspace(1) {last}", "  ret void"]
            return
        onward, *others = [f"label %b{target}" for target in targets]
        alive = self.emit(f"icmp sgt i32 {fuel}, 0")
        if not others:
            self.lines.append(f"  br {onward}")
        elif len(others) > 1:
            choice = self.emit(f"select i1 {alive}, i2 {self._random_bits(2)}, i2 1")
            cases = " ".join(f"i2 {-n}, {label}" for n, label in enumerate(others))
            self.lines.append(f"  switch i2 {choice}, {onward} [{cases}]")
        elif self.rng.random() < 0.5:
            taken = self.emit(f"and i1 {alive}, {self._random_bits(1)}")
            self.lines.append(f"  br i1 {taken}, {others[0]}, {onward}")
        else:
            taken = self.emit(f"select i1 {alive}, i1 {self._random_bits(1)}, i1 true")
            self.lines.append(f"  br i1 {taken}, {onward}, {others[0]}")
