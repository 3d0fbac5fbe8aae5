# One webhook for each way in which a Service can be like the missing one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: shop}
webhooks:
  - name: similar.shop.example
    clientConfig:
      service: {name: checker, namespace: shop}
  - name: elsewhere.shop.example
    clientConfig:
      service: {name: ledger, namespace: shop}
  - name: unplaced.shop.example
    clientConfig:
      service: {name: carts, namespace: shop}
  - name: scaffold.shop.example
    clientConfig:
      service: {name: webhook-service, namespace: system}
---
apiVersion: v1
kind: Service
metadata: {name: prod-checker, namespace: shop}
spec: {selector: {app: prod-checker}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: v1
kind: Service
metadata: {name: chekcer, namespace: shop}
spec: {selector: {app: chekcer}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: v1
kind: Service
metadata: {name: ledger, namespace: bank}
spec: {selector: {app: ledger}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: v1
kind: Service
metadata: {name: carts}
spec: {selector: {app: carts}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: v1
kind: Service
metadata: {name: shop-webhook, namespace: shop}
spec: {selector: {app: shop-webhook}, ports: [{port: 443, targetPort: 8443}]}
