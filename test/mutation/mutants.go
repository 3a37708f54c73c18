package main

const (
	engine   = "internal/engine"
	machine  = "fsm/remediation"
	workflow = "internal/workflow/remediation"
	sim      = "test/simulation"
)

var mutants = []mutant{
	{1, "a failed write to the object counts as a commit",
		edit{engine + "/core.go", "err := subject.Commit(ctx, previous, next, text); err != nil", "err := subject.Commit(ctx, previous, next, text); err != nil && false"},
		killer{engine, "TestRule01NothingHappensWithoutTheCommit"}},
	{1, "the effect starts before its record is in the store",
		edit{engine + "/core.go", "if err := c.Journal.transition(key, local, step.Wake); err != nil", "if err := error(nil); err != nil"},
		killer{sim, "TestRule01ARemovedCheckpointIsPutBack"}},
	{1, "a result never reaches the store",
		edit{engine + "/effects.go", "err := c.Journal.put(key, local, time.Time{}, nil)", "_, err := time.Now, error(nil)"},
		killer{engine, "TestRule01TheStoreKeepsAResultAcrossARestart"}},

	{2, "a command is authorised without a claim",
		edit{workflow + "/claims.go", "case !next.Data.Claim:", "case true:"},
		killer{sim, "TestRule02ALostLedgerIsRebuiltBeforeAnyGrant"}},
	{2, "a lost ledger is not rebuilt from the records",
		edit{"actions/ledger/open.go", "v.adopt(c)\n\t\tcase other.UID != c.UID", "case other.UID != c.UID"},
		killer{"actions/ledger", "TestRule02RebuildBeforeGranting"}},
	{2, "a leader ignores a record of a later epoch",
		edit{engine + "/core.go", "if theirs.Epoch > c.Epoch {", "if false {"},
		killer{engine, "TestRule02ALaterEpochEndsTheTerm"}},

	{3, "an effect that left no result is replayed",
		edit{engine + "/effects.go", "case record.Epoch == c.Epoch && record.Owner == c.owner && record.Seq == s.offered:", "case true:"},
		killer{engine, "TestRule03AnEffectWithoutAResultIsNeverStartedAgain"}},
	{3, "an attempt that was lost in a crash is given back",
		edit{machine + "/fencing.go", "if t.result.Outcome == fsm.NotRun {", "if t.result.Outcome == fsm.NotRun || t.result.Lost {"},
		killer{machine, "TestRule03TheAttemptIsSpentInItsCommit"}},

	{4, "power-on does not wait out another replica's off",
		edit{machine + "/restoring.go", "case t.Stray == PowerOff || t.Stray == Reboot:", "case false:"},
		killer{sim, "TestRule04AFrozenLeadersOffIsWaitedOut"}},
	{4, "the Lease's age is not checked before a command",
		edit{workflow + "/power.go", "return j.Leader.Leading()", "return nil"},
		killer{sim, "TestRule04AThawedLeaderSendsNothing"}},
	{4, "an agent outlives its timeout while we are frozen",
		edit{"actions/fence/internal/proc/proc.go", `{ sleep "$1"; kill -s KILL 0; }`, `{ sleep "$1"; }`},
		killer{"actions/fence", "TestRule04GroupDiesWhileWeAreFrozen"}},

	{5, "the success of an off counts as evidence",
		edit{machine + "/fencing.go", "case t.Last == fsm.OK && (t.Plan.Command == Reboot || !t.Plan.Readable):", "case t.Last == fsm.OK:"},
		killer{sim, "TestRule05ASlowDeviceIsWaitedFor"}},
	{5, "an earlier leader's reading counts as evidence",
		edit{machine + "/releasing.go", "case t.result.Inherited || t.now", "case t.now"},
		killer{machine, "TestRule05ReleaseOnlyOnEvidence"}},
	{5, "a node's Lease that advances is ignored",
		edit{workflow + "/power.go", "case renewed():", "case false:"},
		killer{sim, "TestRule05AWrongDeviceReleasesNothing"}},

	{6, "a run that gives up skips restoring power",
		edit{machine + "/fencing.go", "t.Failure = why\n\treturn t.restore()", "t.Failure = why\n\treturn t.finish()"},
		killer{machine, "TestRule06EveryExitRestoresPower"}},
	{6, "no finalizer holds an object in debt",
		edit{workflow + "/subject.go", "if adding {", "if false {"},
		killer{sim, "TestRule06DeletionWaitsForPowerOn"}},

	{7, "a replaced Node passes for the old one",
		edit{machine + "/decide.go", ` || t.Target.UID != "" && t.Target.UID != t.facts.Node.UID`, ""},
		killer{machine, "TestRule07AReplacedNodeGetsNoCommand"}},
	{7, "an edit redirects the device in mid-run",
		edit{workflow + "/plan.go", "plan.Address, plan.Device, plan.Pinned = device.Address, device.Fingerprint, device.Pinned", "plan.Address = device.Address"},
		killer{sim, "TestRule07AnEditDoesNotRedirectThePowerOn"}},

	{8, "the leader fences its own node",
		edit{workflow + "/facts.go", "case target.Name == s.OwnNode &&", "case false &&"},
		killer{sim, "TestRule08TheLeaderHandsOverRatherThanFenceItself"}},
	{8, "the node is not tainted before it is fenced",
		edit{workflow + "/power.go", "err = j.taint(ctx)", "_, err = j.bootID(ctx)"},
		killer{sim, "TestRule08APersonsTaintStays"}},

	{9, "a control-plane node gets off and on separately",
		edit{workflow + "/plan.go", " || target.ControlPlane && device.CanReboot", ""},
		killer{sim, "TestRule09AControlPlaneNodeGetsASingleReboot"}},
	{9, "the end of a term kills a reboot",
		edit{machine + "/table.go", "return e.Kind == Reboot", "return false"},
		killer{machine, "TestRule09ARebootFinishesAndHoldsTheControlPlane"}},
	{9, "half of the control plane counts as a majority",
		edit{"fsm/disruption/judge.go", "needed := total/2 + 1", "needed := total / 2"},
		killer{"fsm/disruption", "TestRule09ControlPlaneKeepsItsMajority"}},

	{10, "a fabric agent is treated as a power switch",
		edit{"actions/fence/resolve.go", "case agent.Unfences || ", "case "},
		killer{"actions/fence", "TestRule10MetadataPicksTheProtocol"}},
	{10, "parameters that run code need no opt-in",
		edit{"actions/fence/values.go", "if !allowScripts && needsOptIn(p.Name) {", "if false {"},
		killer{"actions/fence", "TestRule10ScriptsNeedOptIn"}},

	{11, "the cache authorises a command",
		edit{workflow + "/perform.go", "cr, err := j.API.GetRemediation(ctx, j.key)", "cr, err := j.Caches.Remediation(j.key), error(nil)"},
		killer{sim, "TestRule11AnInterruptionThatTheCacheLacksStopsTheOff"}},
	{11, "a release does not compare the live Node's UID",
		edit{workflow + "/perform.go", "live == nil || string(live.UID) != j.target.UID", "live == nil"},
		killer{sim, "TestRule11ANodeReplacedUnseenKeepsItsPods"}},

	{12, "a clock that is set back stretches a wait",
		edit{machine + "/decide.go", "t.Wait, _ = t.Wait.Clamp(now)", ""},
		killer{machine, "TestRule12AClockSetBackDoesNotStretchAWait"}},
	{12, "a clock that jumps ahead ends the watch for a late off",
		edit{machine + "/restoring.go", "return t.Unwatched > 0 &&", "return t.LateOff.Remaining(t.now) > 0 &&"},
		killer{sim, "TestRule12AClockJumpDoesNotEndTheWatchForALateOff"}},

	{13, "a disk fault is not reported to the process",
		edit{"store/fault.go", "if s.options.OnFault != nil {", "if false {"},
		killer{"store", "TestRule13DamageUnderARunningStoreIsAFault"}},
	{13, "a damaged file is deleted",
		edit{"store/fault.go", "err = renameDurably(s.path(databaseFile), aside)", "err = os.Remove(s.path(databaseFile))"},
		killer{"store", "TestRule13TruncatedFileIsSetAside"}},
	{13, "a file of a newer format passes for a damaged one",
		edit{"store/walk.go", "case version > format:", "case false:"},
		killer{"store", "TestRule13NewerFormatIsRefusedUntouched"}},
}
