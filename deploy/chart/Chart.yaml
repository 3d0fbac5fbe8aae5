apiVersion: v2
name: undangle
description: Keeps a Kubernetes cluster from calling webhooks and API backends that are not there
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [admission, webhook]
