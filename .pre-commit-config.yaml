# The hooks of .pre-commit-hooks.yaml, run from this checkout's own source. The
# world is named, since the others here are fixtures with faults of their own.
repos:
  - repo: local
    hooks:
      - id: umwelt-check
        name: umwelt check
        language: system
        entry: go run ./cmd/umwelt check --pre-commit --strict -w umwelt.world.yml
        types: []
        always_run: true
        require_serial: true
        stages: [commit]
      - id: umwelt-outline
        name: umwelt outline
        language: system
        entry: go run ./cmd/umwelt materialize --pre-commit --level=outline -o umwelt.outline.yml
        types: []
        always_run: true
        require_serial: true
        stages: [commit]
      - id: umwelt-diff
        name: umwelt diff
        language: system
        entry: go run ./cmd/umwelt diff --pre-commit -w umwelt.world.yml
        pass_filenames: false
        always_run: true
        verbose: true
        stages: [commit]
