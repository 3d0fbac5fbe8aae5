# A field of the wrong type, and then broken YAML.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.quoted.shop.example}
spec:
  service: {name: quoted, namespace: shop, port: "443"}
---
apiVersion: v1
kind: Service
metadata: {name: reports
