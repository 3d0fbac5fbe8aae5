- id: undangle-lint
  name: undangle lint
  description: Check that webhooks, conversion CRDs and APIServices point at Services that exist
  entry: undangle lint
  language: rust
  # A reference and its Service are seldom in the same commit, so the folders in `args` are checked whole.
  pass_filenames: false
  args: [.]
  files: (\.(ya?ml|json|tpl)|Kustomization)$
