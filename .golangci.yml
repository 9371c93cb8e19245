version: "2"
run:
  build-tags: [guest]
linters:
  default: standard
  enable: [errorlint, unconvert]
formatters:
  enable: [gofmt]
