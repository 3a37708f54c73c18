apiVersion: kudo.dev/v1beta1
name: shop
operatorVersion: 1.0.0
kubernetesVersion: 1.30.0
tasks:
  - name: config
    kind: Apply
    spec:
      resources: [config.yaml]
  - name: banner
    kind: Toggle
    spec:
      parameter: BANNER
      resources: [banner.yaml]
  - name: web
    kind: Apply
    spec:
      resources: [web.yaml]
  - name: migrate
    kind: Apply
    spec:
      resources: [migrate.yaml]
plans:
  deploy:
    strategy: serial
    phases:
      - name: main
        strategy: serial
        steps:
          - name: config
            tasks: [config, banner]
          - name: web
            tasks: [web]
  migrate:
    strategy: serial
    phases:
      - name: data
        strategy: serial
        steps:
          - name: migrate
            tasks: [migrate]
