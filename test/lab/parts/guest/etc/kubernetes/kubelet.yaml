# Whatever bears on a node's heartbeat has the kubelet's default.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
tlsCertFile: /etc/kubernetes/kubelet.pem
tlsPrivateKeyFile: /etc/kubernetes/kubelet.pem
authentication:
  x509: {clientCAFile: /etc/kubernetes/ca.crt}
# Nothing answers there. Without one, every pod gets warnings.
clusterDNS: [198.51.100.10]
resolvConf: ""
makeIPTablesUtilChains: false
# An image that was collected could not be pulled again.
imageGCHighThresholdPercent: 100
