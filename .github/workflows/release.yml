name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  packages:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # The packages need this system's glibc or a later one.
    container: debian:12
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v4
      - name: Build
        run: for version in 3.10 3.11 3.12 3.13 3.14; do make package PYTHON_VERSION="$version"; done
      - name: Try the wheel
        run: |
          python3 -m venv /tmp/try
          /tmp/try/bin/pip install build/*-cp311-*.whl
          /tmp/try/bin/tenon run -p "The capital of France is" -n 8 --temp 0 | grep Paris
      - name: Gather
        run: mkdir dist && cp build/*.whl build/*.deb build/tenon-*.tar.gz dist/ && tar -cf "dist/conda-channel-$(uname -m).tar" -C build/conda .
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: packages
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --draft --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
