name: disk-probe
description: The demo's add-on. This version migrates its data, and has no Service.
operatorVersion: 1.1.0
kubernetesVersion: 1.30.0
tasks:
  - {name: settings, kind: Apply, spec: {resources: [settings.yaml]}}
  - {name: migrate, kind: Apply, spec: {resources: [migrate.yaml]}}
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
  upgrade:
    strategy: serial
    phases:
      - name: main
        strategy: serial
        steps:
          - {name: migrate, tasks: [migrate]}
          - {name: roll, tasks: [settings, probe]}
