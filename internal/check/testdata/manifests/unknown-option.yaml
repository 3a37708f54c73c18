apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: options, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_switch
      sharedSecretName: login
      sharedparameters:
        --hostname: bmc # error: the nearest real option is --ip
        --password=hunter2: "" # error: holds more than an option's name
      nodeparameters:
        --plugg: # error: the nearest real option is --plug
          a: "1"
          b: "2"
---
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: fencing}
stringData:
  --pasword: hunter2 # error: the nearest real option is --password
