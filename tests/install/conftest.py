import os
import platform
from pathlib import Path

import pytest

from native import output_of
from paths import BUILD, PACKAGING, ROOT, TENON


@pytest.fixture(scope="session")
def version():
    return output_of(TENON, "--version").split()[1]


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """An installation that has been moved since, to a folder with an awkward name."""
    folder = tmp_path_factory.mktemp("installed")
    output_of(ROOT / "scripts/install.sh", BUILD, folder / "first")
    return (folder / "first").rename(folder / "moved модели")


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    output_of(ROOT / "scripts/package.sh", BUILD, folder, preexec_fn=lambda: os.umask(0o077))
    return folder


@pytest.fixture(scope="session")
def tarball(packages, version):
    name = f"tenon-{version}-linux-{platform.machine()}"
    output_of("tar", "-xf", packages / f"{name}.tar.gz", "-C", packages)
    return packages / name


@pytest.fixture(scope="session")
def deb_file(packages):
    if not os.path.exists("/etc/debian_version"):
        pytest.skip("a .deb is made only where there is dpkg")
    (path,) = packages.glob("*.deb")
    return path


@pytest.fixture(scope="session")
def deb(deb_file):
    output_of("dpkg-deb", "--raw-extract", deb_file, deb_file.parent / "root")
    return deb_file.parent / "root" / "usr"


@pytest.fixture(scope="session", params=["installed", "tarball", "deb"])
def prefix(request):
    """Each way of getting Tenon."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def libraries(prefix):
    (library,) = prefix.rglob("libggml-base.so")
    return library.parent


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    return Path(output_of(ROOT / "scripts/wheel.sh", BUILD, PACKAGING, tmp_path_factory.mktemp("wheel")).strip())
