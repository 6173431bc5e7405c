"""Finding the instruction that overwrites a live tensor, with one watchpoint."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from inspector.core.progress import Progress
from inspector.debugger.capture import ByteDifference, run_to_call, run_to_return
from inspector.debugger.layout import Call, RuntimeLayout
from inspector.debugger.target import LR, PC, DebugTarget, Stop, UnreadableMemoryError
from inspector.target.elf.file import CodeLocation, Elf
from inspector.target.tflm_arena import FILTER_KINDS

MAX_INFERENCE_COUNT = 20
_MAX_STORE_COUNT = 16
_VTOR = 0xE000_ED08
_FIRST_IRQ_EXCEPTION = 16
_EXCEPTION_NAMES = {2: "NMI", 3: "HardFault", 11: "SVCall", 14: "PendSV", 15: "SysTick"}
_LIBRARY_PREFIXES = ("mem", "str", "__aeabi_mem")


@dataclass(frozen=True)
class Writer:
    """A store to `address`. `caller` is set if `location` is in a function such as memcpy.

    `is_precise` is false if the core halted after the store, as silicon does, so that `location`
    may be some instructions late.
    """

    address: int
    pc: int
    location: CodeLocation | None
    caller: CodeLocation | None
    interrupt: str | None
    is_precise: bool

    def to_json(self) -> dict[str, object]:
        location = self.location
        return {
            "function": location and location.function,
            "file": (location and location.file) or None,
            "line": (location and location.line) or None,
            "caller": self.caller and str(self.caller),
            "interrupt": self.interrupt,
            "address": self.address,
            "pc": self.pc,
            "precise": self.is_precise,
        }


@dataclass(frozen=True)
class _Store:
    """A store that keeps the word's value does not show on which side of it the core halted."""

    stop: Stop
    exception: int
    changed_offsets: frozenset[int]
    is_precise: bool


def find_writer(
    target: DebugTarget,
    layout: RuntimeLayout,
    elf: Elf | None,
    difference: ByteDifference,
    progress: Progress,
) -> Writer | None:
    """Watch one changed word in later inferences, for as long as its tensor is live."""
    calls, consumer = layout.calls, layout.calls[difference.layer]
    producer = next((c for c in calls if difference.key in (spec.key for spec in c.outputs)), None)
    deadline = time.monotonic() + target.timeout
    for attempt in range(MAX_INFERENCE_COUNT):
        progress(attempt, MAX_INFERENCE_COUNT, "Waiting for the writer")
        address = int(difference.addresses[attempt % 2 * len(difference.addresses) // 2]) & ~3
        entry = run_to_call(target, producer or calls[0])
        own_exception = target.read_exception_number()
        if producer and producer is not consumer:
            run_to_return(target, entry)
        with target.watch_word(address):
            stores = _iter_stores(target, consumer, address)
            if producer is consumer:
                stores = _exclude_output_stores(stores, consumer, own_exception)
            store = _select_store(stores)
        if store:
            interrupt = _name_exception(target, elf, store.exception)
            return _create_writer(elf, address, store.stop, interrupt, store.is_precise)
        if time.monotonic() > deadline:
            break
    return None


def _exclude_output_stores(
    stores: Iterator[_Store], call: Call, own_exception: int
) -> Iterator[_Store]:
    """Yield the stores to the output of `call` that are not its results.

    A convolution stores each output byte once, so an instruction that changes one twice is filling
    a scratch buffer. Other kernels, such as pooling, may accumulate in their output.
    """
    stores_once = call.operator is not None and call.operator.kind in FILTER_KINDS
    offsets_by_pc: dict[int, set[int]] = {}
    for store in stores:
        offsets = offsets_by_pc.setdefault(store.stop.registers[PC], set())
        if store.exception != own_exception or (stores_once and offsets & store.changed_offsets):
            yield store
        offsets |= store.changed_offsets


def _select_store(stores: Iterator[_Store]) -> _Store | None:
    """Return the first store that changes the word, or else the first one."""
    first = None
    for store in islice(stores, _MAX_STORE_COUNT):
        if store.changed_offsets:
            return store
        first = first or store
    return first


def _iter_stores(target: DebugTarget, call: Call, address: int) -> Iterator[_Store]:
    """Yield each store to the word at `address` until `call` has returned."""
    entry = target.stop if target.is_at(call.address, call.arguments) else None
    while True:
        previous = target.read_memory(address, 4)
        stop = run_to_return(target, entry) if entry else run_to_call(target, call)
        if not stop.is_watchpoint:
            if entry:
                return
            entry = stop
            continue
        exception = target.read_exception_number()
        is_after_store = target.read_memory(address, 4) != previous
        if not is_after_store:
            target.step_instruction()
        current = target.read_memory(address, 4)
        changed_offsets = frozenset(i for i in range(4) if current[i] != previous[i])
        yield _Store(stop, exception, changed_offsets, current != previous and not is_after_store)


def _create_writer(
    elf: Elf | None, address: int, stop: Stop, interrupt: str | None, is_precise: bool
) -> Writer:
    pc, caller = stop.registers[PC], None
    location = elf.locate(pc, is_return_address=not is_precise) if elf else None
    if elf and location and location.function.startswith(_LIBRARY_PREFIXES):
        caller = elf.locate(stop.registers[LR], is_return_address=True)
    return Writer(address, pc, location, caller, interrupt, is_precise)


def _name_exception(target: DebugTarget, elf: Elf | None, number: int) -> str | None:
    if not number:
        return None
    is_irq = number >= _FIRST_IRQ_EXCEPTION
    name = f"IRQ {number - _FIRST_IRQ_EXCEPTION}" if is_irq else f"exception {number}"
    name = _EXCEPTION_NAMES.get(number, name)
    with suppress(UnreadableMemoryError):
        (vector_table,) = target.read_words(_VTOR, 1)
        (handler,) = target.read_words(vector_table + 4 * number, 1)
        if location := elf and elf.locate(handler):
            return f"{name} ({location.function})"
    return name
