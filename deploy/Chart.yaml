apiVersion: v2
name: node-orchestrator
description: Fences failed nodes, rolls out OS updates and installs add-ons
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">= 1.32.0-0"
