"""Running an installed Tenon, and building against it."""

import os
import shlex
import subprocess

import pytest

from clients.tiny_models import write_model
from install import outside
from native import cc, output_of
from paths import LLAMA, ROOT
from tiny_models import stock

STOCK_LIBRARIES = {"LD_LIBRARY_PATH": str(LLAMA / "lib")}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model("llama", tmp_path_factory.mktemp("model") / "llama.gguf")


@pytest.fixture(scope="module")
def stock_text(model):
    return stock("llama-simple", "-m", model, "-n", 8, "Hello")


def test_run_writes_what_the_build_writes(prefix, libraries, model, tenon, tmp_path):
    """Through a link, as from ~/bin, and for a user who has llama.cpp's libraries on the loader's path."""
    (tmp_path / "tenon").symlink_to(prefix / "bin/tenon")
    arguments = ["run", "-m", model, "-p", "Hello", "-n", "8", "--temp", "0"]
    text = subprocess.check_output([tmp_path / "tenon", *arguments], env=os.environ | STOCK_LIBRARIES)
    assert text.decode() == tenon(*arguments) != ""
    assert outside.ggml_folders(prefix / "bin/tenon") == {libraries}


def test_exec_runs_stock_llama_on_the_installed_libraries(prefix, libraries, model, stock_text, tmp_path):
    recorder = tmp_path / "record_maps.so"
    cc("-shared", "-fPIC", ROOT / "tests/clients/record_maps.c", "-o", recorder)
    record = tmp_path / "maps"
    record.touch()
    client = [LLAMA / "bin/llama-simple", "-m", model, "-n", "8", "Hello"]
    recording = ["env", f"LD_PRELOAD={recorder}", f"MAPS_RECORD={record}"]
    assert subprocess.check_output([prefix / "bin/tenon", "exec", *recording, *client]) == stock_text
    own_plugin = f"{LLAMA}/lib/libggml-vulkan"
    mapped = [line for line in record.read_text().splitlines() if "/libggml" in line and own_plugin not in line]
    assert mapped and all(f"{libraries}/libggml" in line for line in mapped)


def test_the_dsp_is_emulated_from_the_installed_files(prefix, libraries):
    assert (libraries / "libtenon_skel.so").is_file()
    assert "HTP0" in output_of(prefix / "bin/tenon", "devices", env=os.environ | {"TENON_HEXAGON_EMULATOR": "1"})


def test_pkg_config_gives_flags_that_build_a_program(prefix, libraries, version, tmp_path):
    for name, folder, release in [("tenon", libraries.parent, version), ("ggml", libraries, "0.12.0")]:
        environment = os.environ | {"PKG_CONFIG_PATH": str(folder / "pkgconfig")}
        assert output_of("pkg-config", "--modversion", name, env=environment).strip() == release
        # pkgconf escapes each byte of a character that is not ASCII.
        flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", name], env=environment)
        words = [os.fsdecode(word.encode("latin-1")) for word in shlex.split(flags.decode("latin-1"))]
        cc(outside.PROGRAM, *words, "-o", tmp_path / name)
        outside.assert_runs_on(tmp_path / name, libraries)


def test_a_cmake_project_finds_tenon_and_no_ggml_under_the_prefix(prefix, libraries, version, tmp_path):
    body = f"""find_package(tenon 99 QUIET)
        message(STATUS "too new: ${{tenon_FOUND}}")
        find_package(tenon {version} REQUIRED)
        find_package(ggml QUIET NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH)
        message(STATUS "ggml: ${{ggml_FOUND}}")
        {outside.programs_linking(["tenon::tenon"])}"""
    project = outside.write_project(tmp_path / "project", body)
    assert "-- too new: 0\n-- ggml: 0\n" in outside.configure(project, f"-DCMAKE_PREFIX_PATH={prefix}")
    outside.build(project)
    outside.assert_runs_on(project / "build/uses-tenon", libraries)


def test_a_cmake_project_that_asks_for_ggml_gets_tenon_when_pointed_at_it(prefix, libraries, tmp_path):
    targets = [*outside.GGML_TARGETS, "ggml"]
    # The second search and the alias are what llama.cpp's build does.
    body = f"""find_package(ggml 0.9.5 REQUIRED)
        find_package(ggml REQUIRED)
        add_library(ggml ALIAS ggml::ggml)
        message(STATUS "${{GGML_VERSION}} ${{GGML_VERSION_MINOR}} ${{GGML_SHARED_LIB}} ${{GGML_BACKEND_DL}}")
        {outside.programs_linking(targets[1:])}
        list(TRANSFORM GGML_AVAILABLE_BACKENDS PREPEND ggml::)
        target_link_libraries(uses-all ${{GGML_AVAILABLE_BACKENDS}})
        add_executable(by-variables main.c)
        target_include_directories(by-variables PRIVATE ${{GGML_INCLUDE_DIR}})
        target_link_libraries(by-variables ${{GGML_LIBRARY}} ${{GGML_CPU_LIBRARY}} ${{GGML_BASE_LIBRARY}})"""
    project = outside.write_project(tmp_path / "project", body)
    assert "-- 0.12.0 12 ON OFF\n" in outside.configure(project, f"-DCMAKE_PREFIX_PATH={libraries}")
    outside.build(project)
    for name in [*map(outside.program_for, targets[1:]), "by-variables"]:
        outside.assert_runs_on(project / "build" / name, libraries)


def test_the_packages_are_found_through_a_link_from_lib_to_usr_lib(deb, tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "root/lib").symlink_to(deb / "lib")
    body = f"""find_package(tenon REQUIRED)
        find_package(ggml REQUIRED HINTS ${{tenon_DIR}})
        {outside.programs_linking(["tenon::tenon", "ggml::ggml"])}"""
    project = outside.write_project(tmp_path / "project", body)
    outside.configure(project, f"-DCMAKE_PREFIX_PATH={tmp_path / 'root'}")
    outside.build(project)
    for name in ["uses-tenon", "uses-ggml"]:
        outside.assert_runs_on(project / "build" / name, deb / "lib/tenon")
