package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	"node-orchestrator.dev/orchestrator/internal/testbed/bmc"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

const (
	namespace = metav1.NamespaceDefault
	perRack   = 4
	webPods   = 24
	grace     = 8 * time.Second
	drillNode = "rack-c-4"
)

var racks = []string{"rack-a", "rack-b", "rack-c"}

const manifests = `
apiVersion: v1
kind: Secret
metadata: {name: bmc-credentials}
stringData: {--username: %q, --password: %q}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: %d
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: simulated}]
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: DoNotSchedule
        nodeTaintsPolicy: Honor
        labelSelector: {matchLabels: {app: web}}
`

// stage is what all chapters share.
type stage struct {
	*narrator
	cluster  *sandbox.Cluster
	replica  *sandbox.Replica
	machines map[string]*sandbox.Machine
	// hosts are those of the machines that are updated.
	hosts map[string]*sandbox.Host
}

func (s *stage) set(ctx context.Context) (err error) {
	s.say("sandbox", "starting etcd, kube-apiserver, the controller manager and the scheduler")
	s.cluster, err = sandbox.Start(ctx, sandbox.Options{CRDs: []string{"deploy/crds"}, Controllers: true, NodeMonitorGrace: grace})
	if err != nil {
		return err
	}
	if err := s.addMachines(ctx); err != nil {
		return err
	}
	if err := s.cluster.Apply(ctx, fmt.Appendf(nil, manifests, bmc.Username, bmc.Password, webPods)); err != nil {
		return err
	}
	s.say("sandbox", "building and starting the orchestrator")
	if s.replica, err = s.cluster.StartReplica(ctx, sandbox.ReplicaOptions{}); err != nil {
		return err
	}
	s.follow(ctx, s.replica, s.machines)
	s.say("sandbox", "the orchestrator is running")
	if err := sandbox.Wait(ctx, s.healthy); err != nil {
		return err
	}
	s.say("kubernetes", "%d nodes are Ready, and run the %d pods of the Deployment web", len(s.machines), webPods)
	drill, err := yaml.Marshal(s.remediation(drillNode))
	if err != nil {
		return err
	}
	return os.WriteFile(s.drillPath(), drill, 0o600)
}

func (s *stage) addMachines(ctx context.Context) error {
	s.machines = map[string]*sandbox.Machine{}
	for _, rack := range racks {
		for i := range perRack {
			m, err := s.cluster.AddMachine(ctx, sandbox.MachineOptions{Name: fmt.Sprintf("%s-%d", rack, i+1), Rack: rack, BootTime: 3 * time.Second})
			if err != nil {
				return err
			}
			m.SetFaults(bmc.Faults{OffDelay: time.Second}) // a real controller is not instant either
			s.machines[m.Name] = m
		}
	}
	s.say("sandbox", "%d simulated machines in %d racks, each with a Redfish BMC", len(s.machines), len(racks))
	return nil
}

func (s *stage) close() {
	s.stopFollowing()
	if s.cluster != nil {
		s.cluster.Close()
	}
}

func (s *stage) drillPath() string { return filepath.Join(s.cluster.Dir, "drill.yaml") }

func (s *stage) printDirections() {
	s.print("\n  kubectl:  export KUBECONFIG=%s\n            kubectl get nodes,pods,far,nup\n  browser:  %s/\n  metrics:  %s/metrics\n  log:      %s\n",
		s.cluster.Kubeconfig, s.replica.AdminURL, s.replica.MetricsURL, s.replica.LogPath)
}

// fenceSpec can fence any of the machines.
func (s *stage) fenceSpec() fencing.FenceAgentsRemediationSpec {
	ports := map[string]string{}
	for name, m := range s.machines {
		ports[name] = m.Redfish.Params()["--ipport"]
	}
	return fencing.FenceAgentsRemediationSpec{
		Agent:            "fence_builtin_redfish",
		SharedParameters: map[string]string{"--ip": "127.0.0.1", "--ssl-insecure": ""},
		NodeParameters:   map[string]map[string]string{"--ipport": ports},
		SharedSecretName: new("bmc-credentials"),
	}
}

func (s *stage) remediation(node string) *fencing.FenceAgentsRemediation {
	return &fencing.FenceAgentsRemediation{
		TypeMeta:   metav1.TypeMeta{APIVersion: fencing.GroupVersion.String(), Kind: "FenceAgentsRemediation"},
		ObjectMeta: metav1.ObjectMeta{Name: node, Namespace: namespace},
		Spec:       s.fenceSpec(),
	}
}

func (s *stage) pods(ctx context.Context) ([]corev1.Pod, error) {
	list, err := s.cluster.Core.Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: "app=web"})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}
