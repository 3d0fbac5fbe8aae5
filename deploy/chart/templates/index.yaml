{{- if eq (include "undangle.gates" .) "both" }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backendindexes.undangle.dev
  labels:
    {{- include "undangle.labels" . | nindent 4 }}
spec:
  group: undangle.dev
  scope: Cluster
  names: {kind: BackendIndex, listKind: BackendIndexList, singular: backendindex, plural: backendindexes}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: From, type: string, jsonPath: .spec.range.from}
        - {name: To, type: string, jsonPath: .spec.range.to}
        - {name: State, type: string, jsonPath: .spec.state}
        - {name: Mode, type: string, jsonPath: .spec.settings.mode}
        - {name: Renewed, type: date, jsonPath: .spec.renewed}
      schema:
        openAPIV3Schema:
          description: A part of the cluster's Services, as undangle's admission policy looks them up. Written by undangle.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              # Otherwise the API server tracks the owner of each entry, which makes a write several times as slow.
              x-kubernetes-map-type: atomic
              required: [range, revision, state, settings, renewed, expires, services, namespaces, pending]
              properties:
                range:
                  description: The keys NAMESPACE/NAME from `from` up to, but without, `to`. An empty `to` has no end.
                  type: object
                  required: [from, to]
                  properties:
                    from: {type: string}
                    to: {type: string}
                revision: {type: integer, minimum: 0}
                state: {type: string, enum: [Staging, Active, Full]}
                settings:
                  type: object
                  required: [mode, graceSeconds, actions]
                  properties:
                    mode: {type: string, enum: [audit, warn, enforce, strict]}
                    graceSeconds: {type: integer}
                    actions:
                      type: object
                      additionalProperties: {type: string, enum: ["off", audit, warn, deny]}
                    {{- range list "overridden" "withoutAllowances" "exemptions" "enforceOnly" }}
                    {{ . }}: {type: array, items: {type: string}}
                    {{- end }}
                    notices: {type: boolean}
                    bundleWarnings: {type: boolean}
                renewed: {type: string, format: date-time}
                expires: {type: string, format: date-time, description: From this time on nothing is rejected.}
                services:
                  description: A line `KEY PORT,PORT=TIME` for each Service. A port with a Unix time is unready since then, and with `=pods` has pods.
                  type: string
                namespaces:
                  description: The Unix time at which each young namespace was created.
                  type: object
                  additionalProperties: {type: integer}
                pending:
                  description: Services and namespaces that were admitted, and that no watch has shown yet.
                  type: object
                  maxProperties: 2048
                  additionalProperties: {type: string}
                exemptions:
                  description: The Unix time at which each exemption of `undangle allow` ends.
                  type: object
                  additionalProperties: {type: integer}
                dangling:
                  description: KEY:PORT of the backends in other shards that webhooks name, and that do not work.
                  type: array
                  items: {type: string}
            status:
              type: object
              properties:
                behind: {type: boolean, description: "The index or the Lease cannot be written in time, so nothing is rejected."}
{{- end }}
