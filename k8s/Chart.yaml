apiVersion: v2
name: lowtide
description: Federated learning that keeps to a carbon budget
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.28.0-0"
