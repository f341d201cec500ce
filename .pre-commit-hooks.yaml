# The hooks always run, because pre-commit names no file for a commit that only
# deletes, and in one process, so that each world is loaded once. The stages have
# the names that every version of pre-commit knows.
- id: umwelt-check
  name: umwelt check
  description: Report errors and warnings in each world that the changed files belong to.
  language: script
  entry: scripts/from-source check --pre-commit
  types: []
  always_run: true
  require_serial: true
  stages: [commit, merge-commit, push, manual]

- id: umwelt-outline
  name: umwelt outline
  description: Keep the umwelt.outline.yml beside each of those worlds fresh.
  language: script
  entry: scripts/from-source materialize --pre-commit --level=outline -o umwelt.outline.yml
  types: []
  always_run: true
  require_serial: true
  stages: [commit, merge-commit, push, manual]

- id: umwelt-diff
  name: umwelt diff
  description: Show what the commit does to the agent's authority, and stop it if that widens.
  language: script
  entry: scripts/from-source diff --pre-commit
  pass_filenames: false
  always_run: true
  verbose: true
  stages: [commit, manual]
