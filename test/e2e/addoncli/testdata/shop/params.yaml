apiVersion: kudo.dev/v1beta1
parameters:
  - name: GREETING
    default: hello
  - name: REPLICAS
    type: integer
    default: 1
  - name: BANNER
    type: boolean
    default: true
  - name: PASSWORD
    required: false
  - name: REGION
    default: north
    immutable: true
