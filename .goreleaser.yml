# Release with: goreleaser release --clean. Try it with: goreleaser release --snapshot --clean
version: 2
project_name: umwelt

before:
  hooks:
    - sh -c 'mkdir -p completions && for shell in bash zsh fish powershell; do go run ./cmd/umwelt completion $shell > completions/umwelt.$shell || exit; done'

builds:
  - &build
    id: umwelt
    main: ./cmd/umwelt
    binary: umwelt
    env: [CGO_ENABLED=0]
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/umwelt-policy/umwelt/internal/base/version.release={{.Version}}"]
    mod_timestamp: "{{.CommitTimestamp}}"
  - <<: *build
    id: umwelt-broker
    main: ./cmd/umwelt-broker
    binary: umwelt-broker

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    files: [README.md, CHANGELOG.md, docs/**, completions/*]

checksum:
  name_template: checksums.txt

changelog:
  disable: true # see CHANGELOG.md
