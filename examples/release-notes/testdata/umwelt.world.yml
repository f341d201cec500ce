execs: [release-notes, release-notes.wasm, component.wasm]
tools: [summarize]

# Being in the world is the grant to read.
discover:
  - {matcher: filesystem, root: "."}

hosts: [api.github.com]

entities:
  - type: secret
    id: github
    attributes: {source: "env:GITHUB_TOKEN", hosts: [api.github.com]}
