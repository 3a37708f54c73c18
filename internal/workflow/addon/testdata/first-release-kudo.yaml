package:
  apiVersion: node-orchestrator.dev/v1alpha1
  kind: AddonPackage
  metadata: {name: shop-1.0.0-2.1, namespace: apps}
  spec:
    name: shop
    version: 1.0.0
    appVersion: "2.1"
    files:
      operator.yaml: |
        apiVersion: kudo.dev/v1beta1
        name: shop
        operatorVersion: 1.0.0
        appVersion: 2.1
        kubernetesVersion: 1.30
        tasks:
          - {name: files, kind: Pipe, spec: {pod: pod.yaml, pipe: [{file: /out/a, kind: ConfigMap, key: a}]}}
          - {name: keys, kind: Toggle, spec: {parameter: KEYS, resources: [keys.yaml]}}
          - {name: web, kind: Apply, spec: {resources: [web.yaml]}}
          - {name: db, kind: KudoOperator, spec: {package: db, operatorVersion: 1.0, parameterFile: db.yaml}}
        plans:
          deploy:
            strategy: serial
            phases:
              - {name: main, strategy: serial, steps: [{name: first, tasks: [files, keys, db]}, {name: web, tasks: [web]}]}
      params.yaml: |
        parameters:
          - {name: KEYS, type: boolean, default: yes}
          - {name: REPLICAS, type: integer, default: 1}
          - {name: REGION, default: north, immutable: true}
          - {name: ARGS, type: array, default: [a, 1.10]}
          - {name: PASSWORD}
      templates/pod.yaml: |
        apiVersion: v1
        kind: Pod
        spec:
          volumes: [{name: out, emptyDir: {}}]
          initContainers: [{name: make, image: make, volumeMounts: [{name: out, mountPath: /out}]}]
      templates/db.yaml: |
        REGION: {{ .Params.REGION }}
      templates/keys.yaml: |
        {{- $ca := genCA "shop" 365 }}
        apiVersion: v1
        kind: Secret
        metadata: {name: {{ .Name }}-keys}
        stringData:
          password: {{ .Params.PASSWORD | quote }}
          drawn: {{ list (randAlphaNum 8) (randAscii 8) (randBytes 8) (randInt 0 1000) uuidv4 (shuffle "abcdef") (encryptAES "k" "t") | join " " | b64enc }}
          key: {{ genPrivateKey "ed25519" | quote }}
          cert: {{ (genSignedCert "web" (list "127.0.0.1") (list "web") 30 $ca).Cert | quote }}
          made: {{ now | date "2006-01-02" | quote }}
      templates/web.yaml: |
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: {{ .Name }}-web}
        spec:
          replicas: {{ add .Params.REPLICAS 1 }}
          template:
            spec:
              volumes: [{name: keys, secret: {secretName: {{ .Name }}-keys}}, {name: a, configMap: {name: {{ .Pipes.a }}}}]
              containers:
                - name: web
                  image: shop:{{ .AppVersion }}
                  args: {{ toYaml .Params.ARGS | nindent 12 }}
secret: {PASSWORD: sample}
inputsDigest: 8fb4e0bec2cf74e3c777ad2c2ebdd87d
addon:
  apiVersion: node-orchestrator.dev/v1alpha1
  kind: Addon
  metadata: {name: shop, namespace: apps, uid: uid-1, creationTimestamp: "2026-03-01T12:00:00Z"}
  spec: {package: shop}
  status:
    revisions:
      - name: 1.0.0-879161ae-1
        revision: 1
        contentID: 879161ae413eb90fa0c6db698937525810c42c6f725020055aaf1f3ec075ab98
        components: [{name: shop, package: shop@1.0.0 (app 2.1)}]
        created: "2026-03-01T12:00:00Z"
        succeeded: true
        inputs:
          package: shop
          version: 1.0.0
          appVersion: "2.1"
          parameters: {REPLICAS: "2"}
          parametersSecret: shop-parameters
          variant: edge
          placement:
            namespace: elsewhere
            namespaces: {edge: edge-apps}
            tolerations: All
            osType: linux
            componentResources: [{componentName: web, resourceRequirements: {limits: {memory: 1Gi}, requests: {cpu: 500m}}}]
            rollOnChange: true
          certificates: [{secretName: web-tls, dnsNames: [web]}]
          packageDigest: ffc992ef2a1a7b55e0c6f207ae4c14c574a8d7226bfad00ea7968074877000c4
          frozen: {REGION: north}
          secretDigests: {PASSWORD: b19cad5c6366e56b6787c0cc095f85d3}
