name: Lockstorm
description: Tests a Redis lock, or a service that uses one, under faults, and uploads the report

inputs:
  command:
    description: explore, app or campaign
    required: true
  driver:
    description: For explore, a ready driver's name or the command that starts yours
  file:
    description: For app and campaign, the TOML file
  arguments:
    description: More flags. Quotes group words, and nothing is expanded
  working-directory:
    description: Where the command runs
    default: .
  artifact:
    description: The name of the artifact that holds the report
    default: lockstorm-report
  package:
    description: The path of a wheel, a .tar.gz or a binary of Lockstorm, to use in place of a release

outputs:
  exit-code:
    description: Lockstorm's exit code
    value: ${{ steps.run.outputs.exit-code }}
  outcome:
    description: kept, broken, bad-input, inconclusive, interrupted or error
    value: ${{ steps.run.outputs.outcome }}
  folder:
    description: The folder that holds the report
    value: ${{ steps.run.outputs.folder }}

runs:
  using: composite
  steps:
    - name: Install Lockstorm
      shell: bash
      env:
        ACTION_REF: ${{ github.action_ref }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
        INPUT_PACKAGE: ${{ inputs.package }}
      run: '"$GITHUB_ACTION_PATH/scripts/action-install"'
    - name: Run Lockstorm
      id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_DRIVER: ${{ inputs.driver }}
        INPUT_FILE: ${{ inputs.file }}
      run: '"$GITHUB_ACTION_PATH/scripts/action-run"'
    - name: Upload the report
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: |
          ${{ steps.run.outputs.folder }}
          !${{ steps.run.outputs.folder }}/**/nodes
        overwrite: true
    - name: Pass on the exit code
      shell: bash
      env:
        EXIT_CODE: ${{ steps.run.outputs.exit-code }}
      run: exit "$EXIT_CODE"
