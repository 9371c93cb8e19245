version: "2"
run:
  build-tags: [guest, profile]
linters:
  default: standard
  enable: [errorlint, unconvert]
formatters:
  enable: [gofmt]
