"""Counts the kernels of a compiled program, and the bytes that they read and write.

The input is the text of XLA's scheduled HLO. Every instruction is taken for a kernel unless it is
known to be free, so a kind that is new to this file is overcounted and never missed.
"""

import math
import re
from typing import NamedTuple

# These give a buffer another name, and launch nothing.
FREE = {
    "add-dependency", "after-all", "async-done", "async-update", "bitcast", "constant",
    "get-tuple-element", "opt-barrier", "parameter", "tuple",
}  # fmt: skip
SLICES = {"slice", "dynamic-slice", "gather"}
# One element of these results depends on many elements of an operand.
MIXING = {
    "call", "convolution", "custom-call", "dot", "fusion", "ragged-dot", "reduce", "reduce-window",
    "scaled-dot", "scan", "scatter", "sort",
}  # fmt: skip
COLLECTIVES = ("all-", "collective-", "ragged-all-", "reduce-scatter", "send", "recv")

_HEADER = re.compile(r"(ENTRY )?%(\S+) .*\{")
_INSTRUCTION = re.compile(r"\s+(ROOT )?%(\S+) = (.+?) ([a-z][a-z0-9-]*)\(([^)]*)\)(.*)")
_ARRAY = re.compile(r"\b(pred|[a-z]+(\d+)\w*)\[([^\]]*)\]")
_NAME = re.compile(r"%([\w.-]+)")


class Kernel(NamedTuple):
    """One instruction: how often it is launched, and the bytes that all its launches move."""

    name: str
    kind: str
    launches: int
    traffic: int

    @property
    def is_collective(self):
        return self.kind.startswith(COLLECTIVES)


class Instruction(NamedTuple):
    kind: str
    arrays: list[tuple[int, int]]  # The elements of each array in the result, and their bits.
    operands: list[str]
    attributes: str
    is_root: bool

    @property
    def elements(self):
        return sum(elements for elements, _ in self.arrays)

    @property
    def size(self):
        return sum(elements * bits for elements, bits in self.arrays) // 8

    def callee(self, role):
        return re.search(rf"\b(?:{role})=%([\w.-]+)", self.attributes)[1]


def kernels(text, trips=None):
    """Lists what one run of a program launches.

    A loop counts once for each trip, and a conditional as its costliest branch. `trips` stands in
    for a length that the compiler does not know. Without it, such a loop is an error.
    """
    computations = _parse(text)

    def walk(computation):
        body = computations[computation]
        for name, op in body.items():
            if op.kind in FREE or 'custom_call_target="AllocateBuffer"' in op.attributes:
                continue
            if op.kind == "while":
                yield from loop(name, op)
            elif op.kind == "conditional":
                branches = ([*walk(b)] for b in _NAME.findall(op.attributes) if b in computations)
                yield from max(branches, key=lambda branch: sum(k.traffic for k in branch))
            elif op.kind in ("call", "async-start"):
                yield from walk(op.callee("to_apply|calls"))
            elif op.kind == "fusion":
                yield Kernel(name, op.kind, 1, _fused_traffic(computations[op.callee("calls")]))
            else:
                yield _unfused(name, op, body)

    def loop(name, op):
        known = re.search(r'"known_trip_count":\{(?:"n":"(\d+)")?', op.attributes)
        if not known and trips is None:
            raise ValueError(
                f"the compiler does not know the length of the loop {name}. Give `trips`, the "
                "number of trips that it usually makes."
            )
        count = int(known[1] or 0) if known else trips
        # The host counts the trips of a known loop, and does not run its condition.
        for part in ("body",) if known else ("condition", "body"):
            for kernel in walk(op.callee(part)):
                yield kernel._replace(
                    launches=count * kernel.launches, traffic=count * kernel.traffic
                )

    return [*walk("ENTRY")]


def _parse(text):
    computations, body = {}, None
    for line in text.splitlines():
        if header := _HEADER.fullmatch(line):
            body = computations["ENTRY" if header[1] else header[2]] = {}
        elif line == "}":
            body = None
        elif body is not None and line.lstrip().startswith(("%", "ROOT ")):
            root, name, shape, kind, operands, attributes = _INSTRUCTION.match(line).groups()
            arrays = [
                (math.prod(map(int, re.findall(r"\d+", sides))), int(bits or 8))
                for _, bits, sides in _ARRAY.findall(shape)
            ]
            body[name] = Instruction(kind, arrays, _NAME.findall(operands), attributes, bool(root))
    return computations


def _unfused(name, op, body):
    """A library call, copy or collective reads its operands and writes its result, once each."""
    if op.kind.endswith("-done"):
        return Kernel(name, op.kind, 0, op.size)
    if op.kind.endswith("-start"):
        op = op._replace(arrays=[])
    elif len(op.arrays) > 1 and re.search('custom_call_target="__cu(blas|dnn)', op.attributes):
        op = op._replace(arrays=op.arrays[:-1])  # The last result is the library's workspace.
    return Kernel(name, op.kind, 1, op.size + sum(body[operand].size for operand in op.operands))


def _fused_traffic(body):
    """The bytes that a fusion writes, and those of its parameters on which they depend."""
    # For each value, the number of its elements that each slice downstream asks for.
    wanted = {name: {} for name in body}

    def want_all(*names):
        for name in names:
            wanted[name]["all"] = body[name].elements

    def source(name):
        return source(body[name].operands[0]) if body[name].kind == "bitcast" else body[name]

    def written(name):
        op = source(name)
        if op.kind == "tuple":
            return sum(map(written, op.operands))
        # Updates happen in place. If the old value is still needed, a copy precedes the fusion.
        if op.kind == "dynamic-update-slice" and source(op.operands[0]).kind == "parameter":
            want_all(*op.operands[1:])
            return body[op.operands[1]].size
        if op.kind == "scatter" and source(op.operands[0]).kind == "parameter":
            want_all(*op.operands[len(op.arrays) :])
            updates = sum(body[update].size for update in op.operands[-len(op.arrays) :])
            return 2 * min(updates, op.size)  # Each target is read and written.
        want_all(name)
        return op.size

    total = written(next(name for name, op in body.items() if op.is_root))
    for name, op in reversed(body.items()):
        needed = min(sum(wanted[name].values()), op.elements)
        if not needed:
            continue
        if op.kind == "parameter":
            total += op.size * needed // op.elements
        elif op.kind in SLICES:
            wanted[op.operands[0]][name] = needed
            want_all(*op.operands[1:])
        elif op.kind in MIXING or needed == op.elements:
            want_all(*op.operands)
        else:
            for operand in op.operands:
                wanted[operand] |= wanted[name]
    return total
