name: umwelt
on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      # The judge is the base branch's, so that a pull request cannot change what judges it.
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: judge
          persist-credentials: false
      - uses: ./judge
        with:
          world: umwelt.world.yml # the others are tests' inputs
          outlines: "false" # a pull request may change a pack; .ci/run checks the outline
