"""Projects that are not Tenon's, and use it."""

import os
import re
import shutil
from pathlib import Path

from native import output_of
from paths import ROOT

PROGRAM = ROOT / "examples" / "devices.c"
GGML_TARGETS = ["ggml::ggml", "ggml::ggml-base", "ggml::ggml-cpu", "ggml::all"]


def write_project(folder, body):
    """A project in C alone, with the source main.c."""
    folder.mkdir()
    shutil.copy(PROGRAM, folder / "main.c")
    (folder / "CMakeLists.txt").write_text(f"cmake_minimum_required(VERSION 3.21)\nproject(outside C)\n{body}\n")
    return folder


def programs_linking(targets):
    """CMake for a program for each target, named as the last part of the target's name with `uses-` before it."""
    return "".join(
        f"add_executable({program_for(target)} main.c)\ntarget_link_libraries({program_for(target)} {target})\n"
        for target in targets
    )


def program_for(target):
    return "uses-" + target.split("::")[-1]


def configure(project, *options):
    return output_of("cmake", "-S", project, "-B", project / "build", "-G", "Ninja", *options)


def build(project):
    output_of("cmake", "--build", project / "build", "--parallel", len(os.sched_getaffinity(0)))


def ggml_folders(program):
    """Where the loader finds the program's ggml libraries."""
    return {Path(path).parent.resolve() for path in re.findall(r"libggml\S* => (.*) \(", output_of("ldd", program))}


def assert_runs_on(program, libraries):
    assert output_of(program).endswith(": 2 6 12 20\n")
    assert ggml_folders(program) == {libraries.resolve()}


def repository_of_sources(folder):
    """A git repository of the sources as they are now, whether or not they are committed."""
    folder.mkdir()
    for name in ["bindings/python", "cmake", "examples", "include", "src"]:
        shutil.copytree(ROOT / name, folder / name)
    for name in ["CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml"]:
        shutil.copy(ROOT / name, folder)
    # A hook that runs the tests has variables that name the project's own repository.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@tenon.invalid"]
    for command in [["init", "--initial-branch=main"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Sources"]]:
        output_of(*git, *command, env=environment)
    return folder


def fetching(repository):
    return f"""include(FetchContent)
        FetchContent_Declare(tenon GIT_REPOSITORY {repository.as_uri()} GIT_TAG main)
        FetchContent_MakeAvailable(tenon)
    """
