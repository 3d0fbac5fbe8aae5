# OPA's side of the comparison: service-missing, port-missing and no-endpoints for a CRD's conversion webhook.
# data.services[NAMESPACE][NAME][PORT] says whether the port is ready, so no rule iterates over Services.
package system

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": response,
}

response := {
	"uid": input.request.uid,
	"allowed": false,
	"status": {"code": 403, "reason": "Forbidden", "message": sprintf("%s: %s", [finding, input.request.name])},
} if {
	finding
} else := {"uid": input.request.uid, "allowed": true}

finding := check if {
	input.request.object.spec.conversion.strategy == "Webhook"
	service := input.request.object.spec.conversion.webhook.clientConfig.service
	port := format_int(service.port, 10)
	not data.services[service.namespace][service.name][port]
	check := cause(service, port)
}

cause(service, port) := "no-endpoints" if {
	data.services[service.namespace][service.name][port] == false
} else := "port-missing" if {
	data.services[service.namespace][service.name]
} else := "service-missing"
