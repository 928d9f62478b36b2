# The programs that pip cannot bring. pyproject.toml declares the Python packages, and constraints.txt pins them.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - mongodb # FiftyOne's database
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[dev]
