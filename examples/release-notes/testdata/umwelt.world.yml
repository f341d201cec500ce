execs: [release-notes, release-notes.wasm, component.wasm]

# Being in the world is the grant to read.
discover:
  - {matcher: filesystem, root: "."}

hosts: [api.github.com]

entities:
  - {type: tool, id: summarize, args: {repository: none}}
  - type: secret
    id: github
    attributes: {source: "env:GITHUB_TOKEN", hosts: [api.github.com]}
