"""Turns an LLVM module into machine code, and keeps that on disk beside numba's own.

A large grid has dozens of kinds of plant, which together take seconds to compile.
"""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding

from tsadaemon.files import write_atomically
from tsadaemon.grid.engine.lanes import lane_zeros

_in_llvm = threading.Lock()
_engines: list[Any] = []  # machine code is freed with its engine


def compiled(module: Any) -> bytes:
    """An object file for this processor."""
    with _in_llvm:
        return bytes(_processor().emit_object(binding.parse_assembly(str(module))))


def addresses(code: bytes, *names: str) -> list[int]:
    """Load an object file for the life of the process, and find its named functions and constants."""
    with _in_llvm:
        engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _processor())
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _engines.append(engine)
        return [int(engine.get_global_value_address(name)) for name in names]


def kept_on_disk(description: str, write: Callable[[], Any]) -> bytes:
    """The module that `write` returns, compiled. `description` and the engine's source determine it."""
    folder = lane_zeros.stats.cache_path  # type: ignore[attr-defined]
    if folder is None:  # numba found nowhere to write, and has said so
        return compiled(write())
    path = Path(folder, f"device-{hashlib.sha256(_compiler() + description.encode()).hexdigest()[:32]}.o")
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():  # a power cut may have left half a file
            return stored[32:]
    code = compiled(write())
    with suppress(OSError), write_atomically(path) as file:  # a full disk must not stop a verdict
        file.write(hashlib.sha256(code).digest() + code)
    return code


def _processor() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    cpu, features = _name_and_features()
    return binding.Target.from_default_triple().create_target_machine(cpu=cpu, features=features, jit=True)


def _name_and_features() -> tuple[str, str]:
    """This processor's, unless numba's settings name another for its own code."""
    name, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES", "")
    return (
        (name, features) if name else (binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten())
    )


@cache
def _compiler() -> bytes:
    """A hash of the code generator, LLVM's version and the processor."""
    sources = [Path(__file__).with_stem(name).read_bytes() for name in ("codegen", "graph", "vector_code")]
    host = f"{llvmlite.__version__} {' '.join(_name_and_features())}"
    return hashlib.sha256(b"".join([*sources, host.encode()])).digest()
