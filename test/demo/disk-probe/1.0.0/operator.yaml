name: disk-probe
description: The demo's add-on. Its image does not exist.
operatorVersion: 1.0.0
kubernetesVersion: 1.30.0
tasks:
  - {name: settings, kind: Apply, spec: {resources: [settings.yaml, metrics.yaml]}}
  - {name: probe, kind: Apply, spec: {resources: [probe.yaml]}}
plans:
  deploy:
    strategy: serial
    phases:
      - name: main
        strategy: serial
        steps:
          - {name: configure, tasks: [settings]}
          - {name: start, tasks: [probe]}
