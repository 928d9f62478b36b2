# The programs that pip cannot bring. The Python packages are declared in pyproject.toml.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - mongodb # FiftyOne's database
