"""What `tenon exec` runs, what it refuses, and what it passes on."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from native import build_client, cc, output_of
from paths import LIB, LLAMA, ROOT, TENON, WHISPER

REFUSED = 126
RELEASE_CLIENT = Path(__file__).with_name("release_client.c")
PRINT_COMMIT = "#include <stdio.h>\nconst char* ggml_commit(void); int main(void) { puts(ggml_commit()); }"

# What betrays a copy of ggml inside another file: the name of one of its functions, in an error message.
BUILT_IN = '#include <stdio.h>\nint main(void) { printf("%s: out of room\\n", "ggml_new_object"); }'


def tenon_exec(*command, **options):
    return subprocess.run([TENON, "exec", "--", *map(str, command)], capture_output=True, text=True, **options)


def python(code):
    return [sys.executable, "-S", "-c", code]


def assert_refused(done, reason):
    assert (done.returncode, done.stdout) == (REFUSED, "")
    assert reason in done.stderr


def directly(program):
    return [program]


def from_a_script(program):
    return ["sh", "-c", '"$0"; exit $?', program]


def through_path(program):
    return ["env", program.name]


def without_environment(program):
    return ["env", "-i", program]


def test_arguments_and_exit_status_pass_through():
    done = tenon_exec("sh", "-c", 'printf "[%s]" "$@"; exit 7', "sh", "--help", "", "a b", "--")
    assert (done.returncode, done.stdout, done.stderr) == (7, "[--help][][a b][--]", "")


def test_signals_pass_both_ways():
    assert tenon_exec("sh", "-c", "kill -USR1 $$").returncode == -signal.SIGUSR1
    code = "import signal as s, sys, time; s.signal(15, lambda *_: sys.exit(9)); print(flush=True); time.sleep(60)"
    with subprocess.Popen([TENON, "exec", *python(code)], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(timeout=30) == 9


def test_a_missing_program_is_named():
    done = tenon_exec("no-such-program")
    assert done.returncode == 127
    assert "cannot run no-such-program" in done.stderr


@pytest.mark.parametrize("package", [LLAMA, WHISPER], ids=["0.12.0", "0.9.5"])
def test_a_client_sees_the_op_numbers_of_its_own_release(clients, tmp_path, package):
    program = build_client(
        RELEASE_CLIENT, tmp_path / "client", package / "include", package / "lib", "ggml-cpu", "ggml-base"
    )
    expected = "1 1 1\nGLU NEG MAP_CUSTOM1\n36\n"
    assert clients.stock(program).stdout == expected
    assert clients.tenon(program).stdout == expected
    assert clients.run(from_a_script(program), on_tenon=True).stdout == expected

    planned = tenon_exec(program, "plan", cwd=tmp_path)
    if package == WHISPER:
        assert "ggml_graph_plan is not supported for a program built for ggml 0.9.5" in planned.stderr
    assert (planned.returncode == 0) == (package == LLAMA)


def test_a_library_opened_by_path_is_replaced_too(clients):
    code = f"""
import ctypes
commit = ctypes.CDLL({str(LLAMA / "lib" / "libggml-base.so")!r}).ggml_commit
commit.restype = ctypes.c_char_p
print(commit().decode(), flush=True)
ctypes.CDLL(None).exit(0)"""
    assert clients.run(python(code), on_tenon=True).stdout.startswith("tenon-")


def test_a_child_with_a_fresh_environment_still_runs_on_tenon(tmp_path):
    program = str(client_of(tmp_path, "0.12.0"))
    code = f"import subprocess; subprocess.run([{program!r}], env={{'LD_PRELOAD': 'libm.so.6'}})"
    for command in [without_environment(program), python(code)]:
        done = tenon_exec(*command)
        assert (done.stdout[:6], done.stderr) == ("tenon-", "")


def test_tenon_may_be_installed_in_a_folder_with_any_name(tmp_path):
    installed = tmp_path / "my tools 木"
    shutil.copytree(LIB, installed / "lib", symlinks=True, ignore=shutil.ignore_patterns("*.a"))
    (installed / "bin").mkdir()
    command = [shutil.copy(TENON, installed / "bin"), "exec", *without_environment(client_of(tmp_path, "0.12.0"))]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout[:6], done.stderr) == ("tenon-", "")


def test_tenons_own_clients_and_tenon_exec_itself_run(tmp_path):
    program = build_client(RELEASE_CLIENT, tmp_path / "client", ROOT / "include", LIB, "ggml-base")
    assert tenon_exec(TENON, "exec", program).stdout.startswith("1 1 1\n")


def stand_in(folder, version, *, linked=True, extra="", soname="libggml-base.so.0"):
    """For that release's libggml-base. Its commit is "stock"."""
    source = 'const char* ggml_commit(void) { return "stock"; }' + extra
    if version:
        source += f'const char* ggml_version(void) {{ return "{version}"; }}'
    folder.mkdir(exist_ok=True)
    library = folder / (f"libggml-base.so.{version}" if linked else soname)
    cc("-shared", "-fPIC", f"-Wl,-soname,{soname}", "-xc", "-", "-o", library, input=source)
    if linked:
        (folder / soname).symlink_to(library.name)
    return folder / soname


def client_of(folder, version, **options):
    library = stand_in(folder, version, **options)
    (folder / "main.c").write_text(PRINT_COMMIT)
    return build_client(folder / "main.c", folder / "client", folder, folder, f":{library.name}")


@pytest.mark.parametrize("linked", [True, False], ids=["by name", "by contents"])
@pytest.mark.parametrize("version", ["0.9.4", "0.22.0", "0.26.0", "1.1.0", "2.0.0"])
def test_releases_that_are_not_served_are_refused(tmp_path, version, linked):
    program = client_of(tmp_path, version, linked=linked)
    for start in [directly, from_a_script, without_environment]:
        done = tenon_exec(*start(program))
        assert_refused(done, f"client was built for ggml {version} ")
        assert "cmake -B build -DBUILD_SHARED_LIBS=ON" in done.stderr


@pytest.mark.parametrize(
    ("folder", "advice"), [("llama_cpp", "llama-cpp-python==0.3.38"), ("pywhispercpp.libs", "pywhispercpp==1.5.1")]
)
def test_a_refusal_names_a_version_of_the_program_that_works(tmp_path, folder, advice):
    library = stand_in(tmp_path / folder, "0.9.4")
    done = tenon_exec(*python(f"import ctypes; ctypes.CDLL({str(library)!r})"))
    assert_refused(done, "was built for ggml 0.9.4 ")
    assert advice in done.stderr


def test_a_release_that_cannot_be_told_is_refused(tmp_path):
    assert_refused(tenon_exec(client_of(tmp_path, None, linked=False)), "an old or unknown release")


def version_and_glu_number(*libraries):
    """Opens them all in one process, and asks each. GLU comes after nearly all other ops."""
    code = f"""
import ctypes
for library in [ctypes.CDLL(path) for path in {[str(library) for library in libraries]}]:
    library.ggml_version.restype = library.ggml_op_name.restype = ctypes.c_char_p
    print(library.ggml_version().decode(), next(n for n in range(128) if library.ggml_op_name(n) == b"GLU"))"""
    return tenon_exec(*python(code)).stdout.splitlines()


# The numbers are those of each release's own ggml.h, or of a build between two that has the function too.
@pytest.mark.parametrize(
    ("version", "functions", "glu"),
    [
        ("0.9.7", [], 94),
        ("0.9.7", ["gated_delta_net"], 95),
        ("0.13.1", [], 95),
        ("0.15.1", [], 96),
        ("0.16.0", ["lightning_indexer"], 97),
        ("0.16.0", ["lightning_indexer", "dsv4_hc_comb"], 100),
        ("0.21.0", [], 100),
        ("0.25.3", [], 100),
        ("1.0.0", [], 98),
    ],
)
def test_each_release_has_its_own_op_numbers(tmp_path, version, functions, glu):
    library = stand_in(tmp_path, version, extra="".join(f"void ggml_{name}(void) {{}}" for name in functions))
    assert version_and_glu_number(library) == [f"{version} {glu}"]


def test_one_process_may_use_several_releases(tmp_path):
    hashed = stand_in(tmp_path / "wheel", "0.9.7", linked=False, soname="libggml-base-96a3ffab.so.0.9.7")
    newest = stand_in(tmp_path / "newest", "1.0.0", soname="libggml-base.so.1")
    assert version_and_glu_number(hashed, newest, hashed) == ["0.9.7 94", "1.0.0 98", "0.9.7 94"]


def with_max_name(size):
    return f"unsigned long ggml_tensor_overhead(void) {{ return {304 + size}; }}"


@pytest.mark.parametrize("max_name", [64, 128])
def test_names_are_as_long_as_the_program_was_built_for(tmp_path, max_name):
    """The program links a stand-in and has stock's headers, or else links Tenon and has ours."""
    source = Path(__file__).with_name("long_names.c")
    calls = re.findall(r"\b(gg(?:ml|uf)_\w+)\(", source.read_text())
    stubs = "".join(f"void {name}(void) {{}}" for name in set(calls) - {"ggml_tensor_overhead"})
    stand_in(tmp_path, "0.12.0", extra=with_max_name(max_name) + stubs)
    for include, lib, run in [(LLAMA / "include", tmp_path, [TENON, "exec"]), (ROOT / "include", LIB, [])]:
        linking = [f"-L{lib}", f"-Wl,-rpath,{lib}", "-l:libggml-base.so.0"]
        cc(source, f"-DGGML_MAX_NAME={max_name}", f"-I{include}", "-o", tmp_path / "client", *linking)
        longest = max_name - 1
        assert output_of(*run, tmp_path / "client", tmp_path / "x.gguf") == f"{304 + max_name} {longest} 1 {longest}\n"


def test_any_other_length_of_names_is_refused(tmp_path):
    assert_refused(tenon_exec(client_of(tmp_path, "0.12.0", extra=with_max_name(160))), "GGML_MAX_NAME=160")


def test_a_real_ggml_is_recognised_without_its_version_in_its_name(tmp_path):
    shutil.copyfile(WHISPER / "lib" / "libggml-base.so.0", tmp_path / "libggml-base.so.0")
    (tmp_path / "main.c").write_text(PRINT_COMMIT)
    program = build_client(tmp_path / "main.c", tmp_path / "client", tmp_path, tmp_path, ":libggml-base.so.0")
    assert tenon_exec(program).stdout.startswith("tenon-")


@pytest.mark.parametrize("start", [directly, from_a_script, through_path])
@pytest.mark.parametrize("linking", ["-pie", "-static"])
def test_a_stripped_program_with_ggml_inside_is_refused(tmp_path, linking, start):
    cc("-s", linking, "-xc", "-", "-o", tmp_path / "client", input=BUILT_IN)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert_refused(tenon_exec(*start(tmp_path / "client"), env=environment), "client has ggml linked in statically")


def with_constants(tmp_path, size, text_at):
    """A program that has that many bytes of constants, ggml's mark at that place if any, and prints its peak memory."""
    data = bytearray(b"x" * size)
    if text_at is not None:
        data[text_at : text_at + 16] = b"ggml_new_object\0"
    (tmp_path / "data").write_bytes(data)
    source = f"""
        #include <stdio.h>
        __asm__(".pushsection .rodata\\n.incbin \\"{tmp_path / "data"}\\"\\n.popsection");
        int main(void) {{
            FILE *status = fopen("/proc/self/status", "r");
            for (int c; (c = getc(status)) != EOF;) putchar(c);
        }}"""
    cc("-shared", "-fPIC", "-Dmain=show", "-xc", "-", "-o", tmp_path / "libdata.so", input=source)
    cc(
        "-xc",
        "-",
        "-xnone",
        tmp_path / "libdata.so",
        "-o",
        tmp_path / "client",
        input="int show(void); int main(void) { show(); }",
    )
    return tmp_path / "client"


def test_looking_for_ggml_in_a_large_library_does_not_make_it_resident(tmp_path):
    status = tenon_exec(with_constants(tmp_path, 64 << 20, None)).stdout
    assert int(status.split("VmHWM:")[1].split()[0]) < 24 << 10


@pytest.mark.parametrize("place", [(1 << 20) - 14, (1 << 20) - 1, (3 << 20) - 16])
def test_ggml_is_found_anywhere_in_a_large_library(tmp_path, place):
    assert_refused(tenon_exec(with_constants(tmp_path, 3 << 20, place)), "libdata.so has ggml linked in statically")


def test_python_cannot_start_a_static_client_but_can_start_other_static_programs(tmp_path):
    cc("-static", "-xc", "-", "-o", tmp_path / "client", input=BUILT_IN)
    cc("-static", "-xc", "-", "-o", tmp_path / "other", input="int main(void) { return 5; }")
    for call in ["subprocess.call([{0!r}])", "os.wait4(os.posix_spawn({0!r}, ['x'], {{}}), 0)[1] >> 8"]:
        code = f"import os, subprocess; os._exit({call})"
        assert tenon_exec(*python(code.format(str(tmp_path / "other")))).returncode == 5
        refused = tenon_exec(*python(code.format(str(tmp_path / "client"))))
        assert refused.returncode != 0
        assert "has ggml linked in statically" in refused.stderr


def test_a_real_ggml_under_another_name_is_refused(tmp_path):
    shutil.copyfile(LLAMA / "lib" / "libggml-base.so.0", tmp_path / "libengine.so")
    done = tenon_exec(*python(f"import ctypes; ctypes.CDLL({str(tmp_path / 'libengine.so')!r}); print('ran')"))
    assert_refused(done, "libengine.so has ggml linked in statically")
