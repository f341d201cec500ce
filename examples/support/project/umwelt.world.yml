principals: [support-agent]
entities:
  - {type: tenant, id: acme}
  - {type: tenant, id: globex}
  - {type: tool, id: look_up, args: {customer: use customer}}
  - {type: tool, id: refund, args: {customer: use customer, amount: none}}
projections:
  - {type: customer, match: "cus_*"}
