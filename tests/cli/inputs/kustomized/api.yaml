apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.reports.shop.example}
spec:
  service: {name: reports, namespace: shop}
