name: umwelt
description: Check an agent's policy, and say what a pull request does to the agent's authority.

inputs:
  world:
    description: The one world file to judge. By default, every world in the repository.
    default: ""
  fail-on-widening:
    description: Fail unless it is proved that nothing widened.
    default: "false"
  outlines:
    description: Fail if a committed umwelt.outline.yml is stale.
    default: "true"
  submodules:
    description: Check out submodules, for a policy that imports from one.
    default: "false"

runs:
  using: composite
  steps:
    - name: Refuse other events
      # Only there is HEAD the merge of the change into its base.
      if: github.event_name != 'pull_request'
      shell: bash
      run: |
        echo "::error title=umwelt::This action runs on the pull_request event only."
        exit 1
    - uses: actions/setup-go@v5
      with:
        go-version: stable
        cache: false
    - name: Build umwelt
      # From the action's own source, before anything of the pull request is there.
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/from-source" version'
    - uses: actions/checkout@v4
      with:
        path: .umwelt-review
        fetch-depth: 2 # the merge commit and its parents
        submodules: ${{ inputs.submodules }}
        persist-credentials: false
    - name: Review
      id: review
      shell: bash
      working-directory: .umwelt-review
      env:
        REPORT: ${{ runner.temp }}/umwelt-diff.md
        WORLD: ${{ inputs.world }}
        OUTLINES: ${{ inputs.outlines }}
        FAIL_ON_WIDENING: ${{ inputs.fail-on-widening }}
      run: UMWELT="$GITHUB_ACTION_PATH/scripts/from-source" "$GITHUB_ACTION_PATH/scripts/review"
    - name: Comment
      # The token of a pull request from a fork cannot write.
      if: ${{ !cancelled() && steps.review.outcome != 'skipped' && github.event.pull_request.head.repo.full_name == github.repository }}
      shell: bash
      env:
        REPORT: ${{ runner.temp }}/umwelt-diff.md
        NUMBER: ${{ github.event.pull_request.number }}
        TOKEN: ${{ github.token }}
      run: '"$GITHUB_ACTION_PATH/scripts/comment"'
