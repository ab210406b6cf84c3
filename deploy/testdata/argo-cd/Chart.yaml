apiVersion: v2
name: argo-cd
description: A stand-in with the values and helpers of Argo CD's chart that argo-cd-values.yaml uses
version: 0.0.0
