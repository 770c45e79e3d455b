"""Remove the work of Triton's interpreter that has no effect on a kernel's result."""

from dataclasses import replace
from functools import cache

from triton.language import uint64
from triton.runtime import interpreter


def remove_interpreter_overhead():
    """Afterwards, this process cannot compile a kernel."""
    # It computes each integer operation again in 64 bits, for an assertion that is disabled.
    builder = interpreter.interpreter_builder
    builder.options = replace(builder.options, sanitize_overflow=False)

    # It builds a table of all dtypes for each lookup.
    get_dtype = cache(interpreter._get_np_dtype)
    interpreter._get_np_dtype = lambda x: get_dtype(uint64 if x.scalar.is_ptr() else x.scalar)

    # It patches all of `triton.language` at each launch, and at each call within a kernel.
    patch_language, patched_modules = interpreter._patch_lang, set()

    def patch_language_once(function):
        if function.__module__ not in patched_modules:
            patched_modules.add(function.__module__)
            patch_language(function)
        return interpreter._LangPatchScope()  # empty, so that the launch restores nothing

    interpreter._patch_lang = patch_language_once
