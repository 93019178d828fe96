format: jb-book
root: index
parts:
  - caption: Foundations
    numbered: true
    chapters:
      - file: chapters/01-text-to-numbers
      - file: chapters/02-sparse-matrices
      - file: chapters/03-softmax
  - caption: Three priors
    numbered: true
    chapters:
      - file: chapters/04-vanilla
      - file: chapters/05-covariance
      - file: chapters/06-taxonomy
  - caption: Questioning the models
    numbered: true
    chapters:
      - file: chapters/07-words
      - file: chapters/08-iia
      - file: chapters/09-hierarchy
      - file: chapters/10-calibration
  - caption: In practice
    numbered: true
    chapters:
      - file: chapters/11-speed
      - file: chapters/12-your-data
  - caption: Few labels, and decisions
    numbered: true
    chapters:
      - file: chapters/13-generative
      - file: chapters/14-names
      - file: chapters/15-decisions
      - file: chapters/16-counting
      - file: chapters/17-groups
  - caption: Other kinds of label
    numbered: true
    chapters:
      - file: chapters/18-tags
      - file: chapters/19-ratings
      - file: chapters/20-raters
  - caption: Reference
    chapters:
      - file: reference/start
      - file: reference/running
      - file: reference/command-line
      - file: reference/encoders
      - file: reference/benchmarks
      - file: reference/api
      - file: reference/glossary
      - file: reference/bibliography
      - file: CONTRIBUTING
