version: "2"

run:
  tests: true
  build-tags: [shareddata, chaos, lab]

linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, revive, unconvert]
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
