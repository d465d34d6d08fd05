"""What `tenon exec` runs, what it refuses, and what it passes on."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from native import build_client, cc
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


def client_of(folder, version, *, linked=True, extra=""):
    """A program that needs a stand-in for that release's libggml-base, whose commit is "stock"."""
    source = 'const char* ggml_commit(void) { return "stock"; }' + extra
    if version:
        source += f'const char* ggml_version(void) {{ return "{version}"; }}'
    library = folder / (f"libggml-base.so.{version}" if linked else "libggml-base.so.0")
    cc("-shared", "-fPIC", "-Wl,-soname,libggml-base.so.0", "-xc", "-", "-o", library, input=source)
    if linked:
        (folder / "libggml-base.so.0").symlink_to(library.name)
    (folder / "main.c").write_text(PRINT_COMMIT)
    return build_client(folder / "main.c", folder / "client", folder, folder, ":libggml-base.so.0")


@pytest.mark.parametrize("linked", [True, False], ids=["by name", "by contents"])
@pytest.mark.parametrize("version", ["0.9.4", "0.13.0", "0.21.0", "1.0.0"])
def test_releases_that_are_not_served_are_refused(tmp_path, version, linked):
    program = client_of(tmp_path, version, linked=linked)
    for start in [directly, from_a_script, without_environment]:
        assert_refused(tenon_exec(*start(program)), f"client was built for ggml {version} ")


def test_a_release_that_cannot_be_told_is_refused(tmp_path):
    assert_refused(tenon_exec(client_of(tmp_path, None, linked=False)), "an old or unknown release")


@pytest.mark.parametrize(
    ("version", "extra", "served_as"),
    [("0.9.7", "", "0.9.7"), ("0.9.7", "void ggml_gated_delta_net(void) {}", "0.9.8"), ("0.12.1", "", "0.12.1")],
)
def test_the_library_is_told_the_release(tmp_path, version, extra, served_as):
    client_of(tmp_path, version, extra=extra)
    code = f"""
import ctypes
library = ctypes.CDLL({str(tmp_path / "libggml-base.so.0")!r})
print(*(ctypes.c_int * 3).in_dll(library, "tenon_client_release"), sep=".")"""
    assert tenon_exec(*python(code)).stdout == f"{served_as}\n"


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
