{% set number = 0 %}

package:
  name: twice
  version: "1.0.0"

source:
  path: ..

build:
  number: {{ number }}
  string: cuda{{ cuda_compiler_version | replace(".", "") }}_h{{ PKG_HASH }}_{{ number }}
  skip: true  # [not linux or cuda_compiler_version == "None"]

requirements:
  build:
    - {{ compiler('c') }}
    - {{ compiler('cxx') }}
    - {{ compiler('cuda') }}
    - {{ stdlib('c') }}
    - cmake
    - ninja
  host:
    - cuda-version {{ cuda_compiler_version }}
    - cuda-cudart-dev

test:
  commands:
    - test -f $PREFIX/lib/libtwice.so
    - twice-check

about:
  license: MIT
  summary: Doubles numbers, on a GPU if there is one
