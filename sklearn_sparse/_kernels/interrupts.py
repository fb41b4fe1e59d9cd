"""Letting Ctrl-C stop a kernel.

Python acts on a signal only while it runs Python code, and one row of a large model can keep a
kernel busy for minutes. So slow loops call `allow_interrupt`. It reads the clock, which takes
nanoseconds, and once a second it calls `stop_if_interrupted`, whose exception ends the kernel.
"""

import ctypes
import os
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .._parallel import stop_if_interrupted

# The second in which each thread last asked, by a hash of its identity.
_LAST_ASKED = (ctypes.c_int64 * 1021)()
_C_LIBRARY = ctypes.CDLL("msvcrt" if os.name == "nt" else None)
_WORD, _POINTER = ir.IntType(64), ir.IntType(8).as_pointer()

# Cached machine code finds these by name, since their addresses differ in each process.
binding.add_symbol("sklearn_sparse_time", ctypes.cast(_C_LIBRARY.time, ctypes.c_void_p).value)
binding.add_symbol("sklearn_sparse_last_asked", ctypes.addressof(_LAST_ASKED))
binding.add_symbol("sklearn_sparse_ask", id(stop_if_interrupted))


@intrinsic
def allow_interrupt(typing: Any) -> Any:
    """Raise KeyboardInterrupt if Ctrl-C was pressed, within a second or so."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        now = _call(builder, "sklearn_sparse_time", _WORD, _POINTER(None))
        thread = builder.zext(_call(builder, "PyThread_get_thread_ident", ir.IntType(32)), _WORD)
        place = builder.urem(thread, _WORD(len(_LAST_ASKED)))
        last = builder.gep(_symbol(builder, "sklearn_sparse_last_asked", _WORD), [place])
        with builder.if_then(builder.icmp_signed("!=", builder.load(last), now), likely=False):
            builder.store(now, last)
            python = context.get_python_api(builder)
            lock = python.gil_ensure()
            function = _symbol(builder, "sklearn_sparse_ask", _POINTER.pointee)
            result = _call(builder, "PyObject_CallNoArgs", _POINTER, function)
            python.decref(result)
            python.gil_release(lock)
            with builder.if_then(cgutils.is_null(builder, result), likely=False):
                context.call_conv.return_exc(builder)

    return types.void(), emit


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _symbol(builder: Any, name: str, kind: Any) -> Any:
    return builder.module.globals.get(name) or ir.GlobalVariable(builder.module, kind, name)
