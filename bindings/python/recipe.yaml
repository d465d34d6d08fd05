# The conda package is the wheel, installed. scripts/conda_package.sh sets the variables.

package:
  name: tenon-runtime
  version: ${{ env.get("TENON_VERSION") }}

source:
  path: ../../LICENSE

build:
  string: py${{ env.get("TENON_PYTHON_VERSION") | replace(".", "") }}
  script: python -m pip install --no-deps --no-index "${{ env.get("TENON_WHEEL") }}"
  dynamic_linking:
    binary_relocation: false

requirements:
  host:
    - python ${{ env.get("TENON_PYTHON_VERSION") }}.*
    - pip
  run:
    - __glibc >=${{ env.get("TENON_GLIBC") }}
    - libstdcxx >=13
    - python
    - numpy >=2.1
    - py-rattler >=0.26

tests:
  - script:
      - tenon devices
      - python -c "import tenon; assert float(tenon.tensor([2.0]) * 3) == 6"

about:
  license: MIT
  license_file: LICENSE
  summary: A tensor runtime that replaces ggml
