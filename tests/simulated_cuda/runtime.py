"""Compile and load the stub of the CUDA runtime."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

SOURCE_PATH = Path(__file__).with_name("runtime.c")


def load_runtime():
    """Call it before torch is imported, so that its symbols take precedence over libcudart's."""
    with tempfile.TemporaryDirectory() as directory:
        library_path = Path(directory, "libcuda.so.1")
        # With the driver's soname, it also answers torch's `dlopen` of the driver.
        command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{library_path.name}"]
        subprocess.run([*command, SOURCE_PATH, "-o", library_path], check=True)
        ctypes.CDLL(library_path, ctypes.RTLD_GLOBAL)
