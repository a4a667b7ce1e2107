version: "2"

run:
  build-tags: [exhaustive]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - intrange
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errorlint:
      # io.EOF and a system call's errno come unwrapped, and some code must tell them from wrapped ones.
      asserts: false
      comparison: false
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # Tests misspell names to check the suggestions.
      - path: _test\.go$
        linters: [misspell]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
