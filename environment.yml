name: bayestext
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[book]
