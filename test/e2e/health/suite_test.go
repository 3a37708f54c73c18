package health

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

// grace is the policy's gracePeriod.
const grace = 8 * time.Second

// Every machine is a rack of its own unless a scenario says otherwise, so the policy touches only those that ask for it.
const policy = `
apiVersion: node-orchestrator.dev/v1alpha1
kind: DisruptionPolicy
metadata: {name: default}
spec:
  topologyKey: topology.kubernetes.io/zone
  maxUnhealthyPerDomain: 1
  fenceLimit: {count: 2, period: 1h}
  gracePeriod: %s
`

// vendorCRD is a kind of a remediator that is not ours. The tests play its controller.
const vendorCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.example.com}
spec:
  group: example.com
  scope: %[3]s
  names: {kind: %[1]s, plural: %[2]s}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: vendor, labels: {rbac.ext-remediation/aggregate-to-ext-remediation: "true"}}
rules: [{apiGroups: [example.com], resources: ["*"], verbs: [get, list, watch, create, update, patch, delete]}]
`

type scenario struct {
	name string
	play func(*scene)
}

// undisturbed scenarios share one replica, which runs throughout.
var undisturbed = []scenario{
	{"HungMachineRecovers", hungMachineRecovers},
	{"H1DeadRackIsHeld", deadRackIsHeld},
	{"H4RelapseRestartsTheDelay", relapseRestartsTheDelay},
	{"H5TerminatingRemediationCounts", terminatingRemediationCounts},
	{"H7RecoveryBetweenAttempts", recoveryBetweenAttempts},
	{"H8ForeignLease", foreignLease},
	{"OffMachineSkipsTheWait", offMachineSkipsTheWait},
	{"EscalationWithinOneKind", escalationWithinOneKind},
	{"AdoptsWhatNHCLeft", adoptsWhatNHCLeft},
	{"PauseExclusionAndOrphans", pauseExclusionAndOrphans},
	{"OneControlPlaneNodeAtATime", oneControlPlaneNodeAtATime},
	{"BadTemplatesDisableAndHeal", badTemplatesDisableAndHeal},
	{"InvalidSpecs", invalidSpecs},
	{"OverlappingSelectors", overlappingSelectors},
	{"DamagedCheckpoint", damagedCheckpoint},
	{"R10SlowClock", slowClock},
	{"R6FailedFenceIsTriedAgain", failedFenceIsTriedAgain},
	{"R7WaitingIsNoTimeout", waitingIsNoTimeout},
	{"R8TerminatingFenceHoldsUpNothing", terminatingFenceHoldsUpNothing},
	{"R15CheckThatCanNeverAct", checkThatCanNeverAct},
	{"S7LongestNodeName", longestNodeName},
	{"S2ValuesPastTheTypes", valuesPastTheTypes},
}

// disturbing scenarios take turns at another, which they kill or cut off.
var disturbing = []scenario{
	{"H9RecoveryWhileWeAreDown", recoveryWhileWeAreDown},
	{"H6R5QuarantineSurvivesAWipedDisk", quarantineSurvivesAWipedDisk},
	{"H2CooldownSurvivesARestart", cooldownSurvivesARestart},
	{"H3Rule12GraceAfterAnOutage", graceAfterAnOutage},
}

// suite runs every scenario. install puts the CRDs in place, and admission says whether they refuse invalid specs.
func suite(t *testing.T, admission bool, install func(*testing.T, *sandbox.Cluster)) {
	start := func(t *testing.T, options sandbox.ReplicaOptions) *scene {
		c := sandbox.ForTest(t, sandbox.Options{})
		install(t, c)
		s := &scene{T: t, cluster: c, admission: admission}
		s.apply(policy, grace)
		s.installVendor("Kick", "Namespaced")
		var err error
		s.replica, err = c.StartReplica(t.Context(), options)
		s.must(err)
		return s
	}
	// Goroutines, because the scenarios mostly wait and -parallel would make them queue.
	var clusters sync.WaitGroup
	defer clusters.Wait()
	clusters.Go(func() {
		t.Run("Undisturbed", func(t *testing.T) {
			stage := start(t, sandbox.ReplicaOptions{})
			var all sync.WaitGroup
			for _, sc := range undisturbed {
				all.Go(func() { stage.run(sc) })
			}
			all.Wait()
			stage.run(scenario{"IdleChecksWriteNothing", idleChecksWriteNothing})
		})
	})
	clusters.Go(func() {
		t.Run("Disturbed", func(t *testing.T) {
			stage := start(t, sandbox.ReplicaOptions{Proxied: true, Args: []string{"--lease-duration=6s"}})
			for _, sc := range disturbing {
				stage.run(sc)
			}
		})
	})
}

func (s *scene) installVendor(name, scope string) {
	for _, kind := range []string{name + "Remediation", name + "RemediationTemplate"} {
		s.must(s.cluster.Apply(s.Context(), fmt.Appendf(nil, vendorCRD, kind, plural(kind), scope)))
	}
	s.must(s.cluster.AggregateRemediators(s.Context()))
}

func TestOnOurCRDs(t *testing.T) {
	suite(t, true, func(t *testing.T, c *sandbox.Cluster) {
		if err := c.InstallCRDs(t.Context(), "deploy/crds"); err != nil {
			t.Fatal(err)
		}
	})
}
