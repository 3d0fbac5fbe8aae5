# Records undangle's writes and nothing else, so that the log costs the other measurements little.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    users: [system:serviceaccount:undangle-system:undangle]
    verbs: [create, update, patch, delete, deletecollection]
