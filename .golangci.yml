version: "2"
linters:
  default: standard
  enable: [errorlint, unconvert]
formatters:
  enable: [gofmt]
