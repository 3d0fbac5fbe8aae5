{{/*
The policy's share of `breaks-reference`: an update takes the certificates out of a working webhook's caBundle. The policy
cannot parse a bundle, so it goes by the length. src/judge/what_if has the rule for injectors.
*/}}

{{- define "undangle.cel.hasNoBundle" -}}
webhook.failurePolicy == 'Fail' && has(webhook.clientConfig.service) && size(webhook.clientConfig.?caBundle.orValue('')) < 100
{{- end }}

{{/* A quick test that lets most writes skip the rest. */}}
{{- define "undangle.cel.mayEmptyABundle" -}}
request.operation == 'UPDATE' && params.spec.state == 'Active' && params.spec.settings.?bundleWarnings.orValue(false)
&& object.?webhooks.orValue([]).exists(webhook, {{ include "undangle.cel.hasNoBundle" . }})
&& oldObject.?webhooks.orValue([]).exists(webhook, size(webhook.clientConfig.?caBundle.orValue('')) >= 400)
{{- end }}

{{- define "undangle.cel.bundles" -}}
- name: hasAnInjector
  expression: |-
    [object.metadata, oldObject.metadata].exists(meta, meta.?annotations.orValue({}).exists(key,
        key.startsWith('cert-manager.io/inject-') || key == 'service.beta.openshift.io/inject-cabundle')
      || meta.?managedFields.orValue([]).exists(entry, !has(entry.subresource) && [string(entry.?manager.orValue(''))].exists(manager,
        !manager.startsWith('kubectl') && !({{ include "undangle.cel.isUnattended" "manager" | indent 8 | trim }}))))
- name: emptiedBundles
  expression: |-
    !({{ include "undangle.cel.mayEmptyABundle" . | indent 6 | trim }})
    || 'true' in variables.ignoredChecks || 'breaks-reference' in variables.ignoredChecks || variables.hasAnInjector ? []
    : object.webhooks.filter(webhook, {{ include "undangle.cel.hasNoBundle" . }} && size(webhook.?rules.orValue([])) > 0
      && [variables.oldWebhookNames.indexOf(string(webhook.name))].exists(n, n >= 0
        && variables.oldWebhooks[n].clientConfig.service == webhook.clientConfig.service
        && size(variables.oldWebhooks[n].clientConfig.?caBundle.orValue('')) >= 400))
# Only the first gets one, from the shard that knows whether its Service is ready.
- name: bundleWarnings
  expression: |-
    (size(variables.emptiedBundles) == 0 ? [] : [variables.emptiedBundles[0]]).filter(webhook,
      [string(webhook.clientConfig.service.namespace + '/' + webhook.clientConfig.service.name)].exists(key,
        {{ include "undangle.cel.possible" "key" }} && {{ include "undangle.cel.listed" "key" }}
          .exists(entry, string(webhook.clientConfig.service.port) in entry.split(','))))
    .map(webhook, string('breaks-reference: ' + request.kind.kind + ' ' + object.metadata.name + ', webhook ' + webhook.name
      + ": this change leaves no certificate in its caBundle, so every call to this webhook will fail. Put the backend's CA in the caBundle."))
{{- end }}
