# One webhook for each thing that lint can find wrong with a Service that is there.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: shop}
webhooks:
  - name: wrong-port.shop.example
    clientConfig:
      service: {name: sound, namespace: shop, port: 9443}
  - name: target-port.shop.example
    clientConfig:
      service: {name: sound, namespace: shop, port: 8443}
  - name: named-target-port.shop.example
    clientConfig:
      service: {name: named, namespace: shop, port: 8443}
  - name: no-workload.shop.example
    clientConfig:
      service: {name: unselected, namespace: shop}
  - name: no-selector.shop.example
    clientConfig:
      service: {name: by-hand, namespace: shop}
  - name: scaled-to-zero.shop.example
    clientConfig:
      service: {name: idle, namespace: shop}
  - name: scaled-to-zero-open.shop.example
    clientConfig:
      service: {name: idle, namespace: shop}
    failurePolicy: Ignore
  - name: target-port-missing.shop.example
    clientConfig:
      service: {name: misnamed, namespace: shop}
  - name: mixed-backends.shop.example
    clientConfig:
      service: {name: mixed, namespace: shop}
  - name: no-certificate.shop.example
    clientConfig:
      service: {name: sound, namespace: shop}
      caBundle: AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
  - name: not-encoded.shop.example
    clientConfig:
      service: {name: sound, namespace: shop}
      caBundle: "-----BEGIN CERTIFICATE-----"
  - name: all-pods.shop.example
    clientConfig:
      service: {name: sound, namespace: shop}
    rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
---
apiVersion: v1
kind: Service
metadata: {name: sound, namespace: shop}
spec: {selector: {app: sound}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sound, namespace: shop}
spec:
  template:
    metadata: {labels: {app: sound}}
    spec: {containers: [{name: main, ports: [{name: tls, containerPort: 8443}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: named, namespace: shop}
spec: {selector: {app: named}, ports: [{port: 443, targetPort: tls}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: named, namespace: shop}
spec:
  template:
    metadata: {labels: {app: named}}
    spec: {containers: [{name: main, ports: [{name: tls, containerPort: 8443}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: unselected, namespace: shop}
spec: {selector: {app: unselected}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: v1
kind: Service
metadata: {name: by-hand, namespace: shop}
spec: {ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: v1
kind: Service
metadata: {name: idle, namespace: shop}
spec: {selector: {app: idle}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: idle, namespace: shop}
spec:
  replicas: 0
  template:
    metadata: {labels: {app: idle}}
    spec: {containers: [{name: main, ports: [{name: tls, containerPort: 8443}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: misnamed, namespace: shop}
spec: {selector: {app: misnamed}, ports: [{port: 443, targetPort: https}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: misnamed, namespace: shop}
spec:
  template:
    metadata: {labels: {app: misnamed}}
    spec: {containers: [{name: main, ports: [{name: tls, containerPort: 8443}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: mixed, namespace: shop}
spec: {selector: {app: mixed}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mixed, namespace: shop}
spec:
  template:
    metadata: {labels: {app: mixed}}
    spec: {containers: [{name: main, ports: [{name: tls, containerPort: 8443}]}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: batch, namespace: shop}
spec:
  template:
    metadata: {labels: {app: mixed}}
    spec: {containers: [{name: main, ports: [{containerPort: 80}]}]}
