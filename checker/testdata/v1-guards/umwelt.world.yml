principals: [ana]
hosts: [192.168.0.5]
entities:
  - {type: secret, id: filed, attributes: {source: "file:./keys/tok.txt", hosts: [api.test]}}
  - {type: secret, id: exported, attributes: {source: "env:TOKEN", hosts: [api.test]}}
discover:
  - {matcher: filesystem, root: "."}
projections:
  - {type: network, match: "*"}
  - {type: env, match: "*"}
