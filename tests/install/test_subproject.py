"""Tenon inside another project's build. Here it is only configured; whole_subproject_build.py compiles it."""

import json
import re
import shlex

import pytest

from install import outside
from native import output_of

TARGETS = ["tenon::tenon", *outside.GGML_TARGETS]
SETTINGS = "CMAKE_C_STANDARD CMAKE_BUILD_TYPE CMAKE_RUNTIME_OUTPUT_DIRECTORY CMAKE_LIBRARY_OUTPUT_DIRECTORY"


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    """Its build folder. It has none of the command's dependencies, and an option that suits only the host."""
    folder = tmp_path_factory.mktemp("subproject")
    body = f"""add_compile_options(-DOF_THE_PARENT)
        {outside.fetching(outside.repository_of_sources(folder / "repository"))}
        {outside.programs_linking(TARGETS)}
        set_target_properties(uses-tenon PROPERTIES EXPORT_COMPILE_COMMANDS ON)
        foreach(name {SETTINGS})
            file(APPEND ${{CMAKE_BINARY_DIR}}/settings.txt "${{${{name}}}}")
        endforeach()
        get_directory_property(targets DIRECTORY ${{tenon_SOURCE_DIR}} BUILDSYSTEM_TARGETS)
        file(WRITE ${{CMAKE_BINARY_DIR}}/targets.txt "${{targets}}")"""
    project = outside.write_project(folder / "project", body)
    absent = ["CLI11", "nlohmann_json", "PkgConfig", "GTest", "CUDAToolkit"]
    outside.configure(project, *(f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in absent))
    return project / "build"


def commands_of(build, target):
    return output_of("ninja", "-C", build, "-t", "commands", target).splitlines()


def test_the_parents_code_compiles_with_the_headers_and_no_other_flag_of_tenons(parent):
    for target in TARGETS:
        (command,) = [line for line in commands_of(parent, outside.program_for(target)) if line.endswith("/main.c")]
        flags = {word for word in shlex.split(command) if word.startswith("-")} - {"-MD", "-MT", "-MF", "-o", "-c"}
        assert flags == {"-DOF_THE_PARENT", f"-I{parent}/_deps/tenon-src/include"}
        output_of("sh", "-c", command, cwd=parent)


def test_the_parents_settings_stay_as_they_were(parent):
    assert (parent / "settings.txt").read_text() == ""
    listed = parent / "compile_commands.json"
    assert not listed.exists() or {entry["file"] for entry in json.loads(listed.read_text())} == {
        str(parent.parent / "main.c")
    }


def test_targets_and_cached_variables_have_names_of_tenons_or_ggmls(parent):
    targets = (parent / "targets.txt").read_text().split(";")
    libraries = {library + release for library in ["ggml", "ggml-base", "ggml-cpu"] for release in ["", "-1"]}
    assert {name for name in targets if not name.startswith("tenon")} == libraries
    cached = re.findall(r"^(\w+):(?!INTERNAL)", (parent / "CMakeCache.txt").read_text(), flags=re.M)
    assert "TENON_TOOLS" in cached
    assert [name for name in cached if not re.match("CMAKE|FETCHCONTENT|GIT|TENON|tenon|outside", name)] == []


def test_the_library_is_optimised_though_the_parent_names_no_build_type(parent):
    commands = [line for line in commands_of(parent, "ggml") if re.search(r" -c \S+\.cpp\b", line)]
    assert len(commands) > 100
    assert all(" -O2 " in line for line in commands)


def test_the_parents_options_do_not_reach_the_dsps_compiler(parent):
    commands = [line for line in commands_of(parent, "ggml") if "--target=hexagon" in line]
    assert commands and not any("OF_THE_PARENT" in line for line in commands)


def test_installing_the_parent_installs_nothing_of_tenons(parent, tmp_path):
    output_of("cmake", "--install", parent, "--prefix", tmp_path)
    assert list(tmp_path.iterdir()) == []
