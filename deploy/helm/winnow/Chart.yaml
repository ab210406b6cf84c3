apiVersion: v2
name: winnow
description: Refreshes only the Argo CD Applications that a push affects, in the order that they declare
type: application
version: 0.1.0
appVersion: latest
kubeVersion: ">=1.25.0-0"
