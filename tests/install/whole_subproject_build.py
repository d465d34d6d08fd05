"""`make test-subproject`. It compiles the library once more, so `make test` leaves it out."""

import shutil

from install import outside
from native import output_of


def test_a_project_builds_with_tenon_from_a_git_url_and_its_installation_outlives_the_sources(tmp_path):
    repository = outside.repository_of_sources(tmp_path / "repository")
    targets = ["tenon::tenon", *outside.GGML_TARGETS]
    body = f"""set(TENON_INSTALL ON)
        set(TENON_CUDA OFF)
        {outside.fetching(repository)}
        {outside.programs_linking(targets)}
        set_target_properties(uses-tenon PROPERTIES INSTALL_RPATH $ORIGIN/../lib/tenon)
        install(TARGETS uses-tenon)"""
    parent = outside.write_project(tmp_path / "parent", body)
    outside.configure(parent, "-DCMAKE_INSTALL_LIBDIR=lib")
    shutil.rmtree(repository)
    outside.build(parent)
    for target in targets:
        outside.assert_runs_on(parent / "build" / outside.program_for(target), parent / "build/_deps/tenon-build/lib")

    prefix = tmp_path / "prefix"
    output_of("cmake", "--install", parent / "build", "--prefix", prefix)
    shutil.rmtree(parent)
    outside.assert_runs_on(prefix / "bin/uses-tenon", prefix / "lib/tenon")

    body = "find_package(tenon REQUIRED)\n" + outside.programs_linking(["tenon::tenon"])
    later = outside.write_project(tmp_path / "later", body)
    outside.configure(later, f"-DCMAKE_PREFIX_PATH={prefix}")
    outside.build(later)
    outside.assert_runs_on(later / "build/uses-tenon", prefix / "lib/tenon")
