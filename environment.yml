# Builds steptime from conda-forge alone, without root, on Linux or macOS. See docs/installing.md.
name: steptime
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler

  # The build's tools and libraries. ./dev fetches these too, where it has no root.
  - cmake
  - ninja
  - libboost-devel
  - nlohmann_json
  - fmt
  - cli11
  - pugixml
  - eigen
  - tomlplusplus
  - yaml-cpp
  - zlib

  # For the tests, and for the Python package.
  - catch2
  - python>=3.10
  - pip
  - nanobind
  - scikit-build-core
  - huggingface_hub
  - pandas
  - pytest
  - jsonschema
  - distributed
