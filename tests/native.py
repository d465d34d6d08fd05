"""Compiling small C programs, and reading symbol tables."""

import os
import subprocess


def output_of(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, errors="replace", **options)
    assert done.returncode == 0, f"{command} gave {done.returncode}:\n{done.stderr[-4000:]}"
    return done.stdout


def cc(*arguments, **options):
    return output_of(os.environ.get("CC", "cc"), *arguments, **options)


def build_client(source, program, include, lib, *libraries):
    """Links as conda does, with an RPATH that LD_LIBRARY_PATH cannot override."""
    linking = [f"-L{lib}", f"-Wl,--disable-new-dtags,-rpath,{lib}", *(f"-l{name}" for name in libraries)]
    cc(source, "-o", program, f"-I{include}", *linking)
    return program


def symbols(path, which):
    """The dynamic symbols that a file has "defined" or leaves "undefined"."""
    return set(output_of("nm", "--dynamic", f"--{which}-only", "--format=just-symbols", path).split())
