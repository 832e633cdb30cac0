package:
  name: tinyblas
  version: "1.0.0"

source:
  path: ..

requirements:
  build:
    - ${{ compiler('cxx') }}
    - ${{ compiler('cuda') }}
    - ${{ stdlib('c') }}
    - cmake
    - ninja
