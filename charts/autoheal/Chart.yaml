apiVersion: v2
name: autoheal
description: Reboots, then replaces, nodes that stay NotReady, and bounds Argo CD's self-heal
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.29.0-0"
keywords: [node, repair, self-heal, argocd]
