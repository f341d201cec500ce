principals: [ana]
tools: [Bash, echo, rush]
discover: [{matcher: filesystem, root: "."}]
projections: [{type: exec, match: "*"}, {type: network, match: "*"}]
entities:
  - {type: tenant, id: acme}
  - {type: tool, id: pay, args: {amount: none, note: none}}
  - {type: tool, id: read, args: {path: read file}}
  - {type: tool, id: inbox, args: {}}
  - {type: tool, id: send, args: {}}
  - {type: tool, id: forbidden, args: {}}
  - {type: secret, id: key, attributes: {source: "env:TEST_KEY", hosts: [127.0.0.1], header: X-Key}}
