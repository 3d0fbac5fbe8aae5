name: undangle lint
description: Check that the webhooks, CRD conversions and APIServices that a repository deploys point at Services that exist

inputs:
  paths:
    description: Files and folders, separated by spaces or lines. Globs are expanded.
    default: .
  build:
    description: Render kustomizations, charts and what Flux and Argo CD deploy. It needs kubectl and helm on the PATH.
    default: "true"
  flags:
    description: More flags of `undangle lint`, separated by spaces or lines. Globs are not expanded.
    default: ""

runs:
  using: composite
  steps:
    - id: keys
      shell: bash
      run: |
        sources=$(cd "$GITHUB_ACTION_PATH" && find Cargo.toml Cargo.lock src -type f | sort | xargs cat | git hash-object --stdin)
        echo "sources=$sources" >>"$GITHUB_OUTPUT"
        echo "week=$(date -u +%G-%V)" >>"$GITHUB_OUTPUT"

    - id: binary
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/undangle/bin
        key: undangle-${{ runner.os }}-${{ runner.arch }}-${{ steps.keys.outputs.sources }}

    - if: steps.binary.outputs.cache-hit != 'true'
      shell: bash
      # Not in the workspace, where a pull request could add a configuration for cargo.
      working-directory: ${{ runner.temp }}
      run: |
        rustup toolchain install 1.95 --profile minimal --no-self-update
        cargo +1.95 install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/undangle"

    # At once, because a job that has findings saves no cache at its end.
    - if: steps.binary.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/undangle/bin
        key: ${{ steps.binary.outputs.cache-primary-key }}

    - if: inputs.build == 'true'
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/undangle/cache/undangle
        key: undangle-charts-${{ steps.keys.outputs.week }}

    - id: lint
      shell: bash
      # Through the environment, so that the shell runs nothing that an input holds.
      env:
        PATHS: ${{ inputs.paths }}
        BUILD: ${{ inputs.build }}
        FLAGS: ${{ inputs.flags }}
      run: |
        read -r -d '' -a flags <<<"$FLAGS" || true
        if [ "$BUILD" = true ]; then flags+=(--build); fi
        # shellcheck disable=SC2086
        XDG_CACHE_HOME=$RUNNER_TEMP/undangle/cache "$RUNNER_TEMP/undangle/bin/undangle" lint --output github "${flags[@]}" -- $PATHS
