"""What an installation holds, and how it comes and goes."""

import os
import re
import subprocess

import pytest

from native import cc, output_of, symbols
from paths import BUILD, LIB, ROOT, TENON

INSTALL = ROOT / "scripts/install.sh"
UNINSTALL = ROOT / "scripts/uninstall.sh"

BOUND_BY_GGML_PYTHON = {"ggml_backend_buffer_copy_tensor", "ggml_backend_multi_buffer_alloc_buffer"}
IMPORTED_BY_PLUGINS = {
    "ggml_backend_buffer_init",
    "ggml_can_fuse_subgraph_ext",
    "ggml_log_internal",
    "ggml_op_alloc_size_may_expand",
    "ggml_op_can_inplace",
    "ggml_rope_get_truncate",
    *(f"quantize_row_{name}_ref" for name in ["q2_K", "q3_K", "q4_K", "q5_K", "q6_K", "iq3_xxs", "iq3_s", "iq4_xs"]),
    *(f"quantize_{name}" for name in ["iq1_s", "iq1_m", "iq2_xxs", "iq2_xs", "iq2_s"]),
}
# How Tenon's parts call one another, and how the loader and the DSP call them.
ENTRY_POINTS = {
    "libggml-base.so": {"tenon_client", "tenon_installation"} | BOUND_BY_GGML_PYTHON | IMPORTED_BY_PLUGINS,
    "libggml-base-any.so": {"tenon_client", "tenon_installation"} | BOUND_BY_GGML_PYTHON | IMPORTED_BY_PLUGINS,
    "libggml.so": set(),
    "libggml-cpu.so": set(),
    "libtenon-cuda.so": {"tenon_cuda_module"},
    "libtenon-mpi.so": {"tenon_mpi_join"},
    "libtenon_skel.so": {"tenon_skel_handle_invoke"},
    "libtenon-exec.so": {"la_version", "la_objsearch", "la_objopen", "la_objclose", "posix_spawn", "posix_spawnp"}
    | {"execv", "execve", "execvp", "execvpe"},
}


def files_in(folder):
    return [path for path in folder.rglob("*") if not path.is_dir()]


def search_path(binary):
    found = re.search(r"\(R(?:UN)?PATH\).*\[(.*)\]", output_of("readelf", "--dynamic", binary))
    return found[1].split(":") if found else []


def test_nothing_with_a_name_of_ggmls_lies_where_ggml_would(prefix):
    names = [path.relative_to(prefix) for path in files_in(prefix)]
    assert {name.name for name in names} >= {"ggml.h", "libggml.so.0", "ggml.pc", "ggml-config.cmake"}
    assert sorted(name.name for name in names if "tenon" not in name.parent.parts) == ["tenon", "tenon.pc"]


def test_every_library_and_header_of_the_build_is_installed(prefix, libraries):
    assert {path.name for path in libraries.iterdir() if path.is_file()} == {path.name for path in LIB.iterdir()}
    assert set(os.listdir(prefix / "include/tenon")) == set(os.listdir(ROOT / "include"))


def test_no_file_names_the_checkout_the_build_or_the_first_prefix(prefix):
    for path in files_in(prefix):
        if path.is_symlink():
            assert path.resolve().parent == path.parent
        for folder in map(bytes, [ROOT, BUILD.resolve(), prefix.parent]):
            # The path of a checkout in /tenon or /src is also a part of others.
            whole = rb"(?<![\w.}])%s(?![\w-])" % re.escape(folder)
            content = path.read_bytes()
            assert folder not in content or not re.search(whole, content), (path, folder)


def test_the_command_searches_only_its_own_libraries(prefix, libraries):
    relative = [entry for entry in search_path(prefix / "bin/tenon") if not entry.startswith("/")]
    assert relative == [f"$ORIGIN/../{libraries.relative_to(prefix)}"]


def test_the_build_takes_no_library_from_the_working_folder():
    for binary in [TENON, *LIB.glob("*.so")]:
        assert all(entry.startswith(("/", "$ORIGIN")) for entry in search_path(binary)), binary


def test_the_libraries_export_what_the_headers_declare_and_their_entry_points(prefix, libraries):
    headers = prefix / "include/tenon"
    source = "".join(f'#include "{path.name}"\n' for path in headers.iterdir() if path.name != "ggml-cpp.h")
    text = cc("-E", "-P", f"-I{headers}", "-xc", "-", input=source)
    declared = set(re.findall(r"\bextern\b[^;]*?\b((?:ggml|gguf|tenon)_\w+) ?\(", text))
    assert len(declared) > 600
    for library in libraries.glob("*.so"):
        api = declared if library.name.startswith("libggml-base") else set()
        assert symbols(library, "defined") == api | ENTRY_POINTS[library.name]


def test_the_deb_depends_on_the_packages_of_the_libraries_that_it_needs_and_not_on_cuda(deb_file, deb):
    needed = set()
    for binary in [deb / "bin/tenon", deb / "lib/tenon/libggml-base.so", deb / "lib/tenon/libtenon-exec.so"]:
        needed |= set(re.findall(r"\(NEEDED\).*\[(?!libggml)(.*)\]", output_of("readelf", "--dynamic", binary)))
    depends = [entry.split()[0] for entry in output_of("dpkg-deb", "--field", deb_file, "Depends").split(",")]
    assert len(needed) > 5
    for package in depends:
        provided = {os.path.basename(path) for path in output_of("dpkg", "--listfiles", package).splitlines()}
        assert needed & provided, package
        needed -= provided
    assert needed == set()


def test_the_deb_has_its_licence_and_files_that_belong_to_root_and_all_can_read(deb_file, deb, version):
    assert output_of("dpkg-deb", "--field", deb_file, "Version").strip() == version
    assert (deb / "share/doc/tenon/copyright").read_text() == (ROOT / "LICENSE").read_text()
    output_of("md5sum", "--check", "DEBIAN/md5sums", cwd=deb.parent)
    listed = {tuple(line.split()[:2]) for line in output_of("dpkg-deb", "--contents", deb_file).splitlines()}
    assert listed == {(mode, "root/root") for mode in ["drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx"]}


@pytest.mark.parametrize("staged_prefix", ["/opt/tenon", "/"])
def test_destdir_stages_the_same_tree_and_uninstalling_leaves_only_the_files_of_others(
    installed, tmp_path, staged_prefix
):
    environment = os.environ | {"DESTDIR": str(tmp_path)}
    root = tmp_path / staged_prefix[1:]
    output_of(INSTALL, BUILD, staged_prefix, env=environment)
    assert {path.relative_to(root) for path in files_in(tmp_path)} == {
        path.relative_to(installed) for path in files_in(installed)
    }

    others = [root / "bin/other", root / "share/doc/tenon/notes.txt"]
    for path in others:
        path.touch()
    output_of(UNINSTALL, staged_prefix, env=environment)
    assert sorted(files_in(tmp_path)) == others
    assert not (root / "include/tenon").exists()


def test_installing_again_removes_a_module_that_the_build_no_longer_has(tmp_path):
    stale = tmp_path / "lib/tenon/libtenon-stale.so"
    listing = tmp_path / "share/tenon/installed-files.txt"
    for path in [stale, listing]:
        path.parent.mkdir(parents=True)
        path.write_text(f"{stale.relative_to(tmp_path)}\n")
    output_of(INSTALL, BUILD, "~/", env=os.environ | {"HOME": str(tmp_path)}, cwd=tmp_path)
    assert not stale.exists()
    output_of(tmp_path / "bin/tenon", "--version")


def test_a_tarball_can_be_uninstalled_too(tarball, tmp_path):
    output_of("cp", "-a", tarball, tmp_path / "copy")
    output_of(UNINSTALL, tmp_path / "copy")
    assert files_in(tmp_path) == []


def test_uninstalling_from_the_wrong_prefix_says_so(tmp_path):
    done = subprocess.run([UNINSTALL, tmp_path], capture_output=True, text=True)
    assert done.returncode == 1
    assert "Give the PREFIX that it was installed with" in done.stderr
