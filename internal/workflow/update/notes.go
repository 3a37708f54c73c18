package update

import (
	"sync"
	"time"

	machine "node-orchestrator.dev/orchestrator/fsm/update"
)

// notes is what the two machines tell each other within a term. Losing it
// costs a request or a moment, and never a step.
type notes struct {
	// next holds the nodes that the last plan let start. Only they work out a plan of their own.
	next jotter[bool]
	// records has the last one seen on each node that has had one.
	records jotter[*machine.Record]
	// blockers has an entry for each drain that is running.
	blockers jotter[string]
	// leased holds the nodes whose Lease another tool was seen to hold.
	leased jotter[answer[machine.Obstacle]]
	// By policy: the gate's last answers, and when the status was last written.
	queries   jotter[answer[verdict]]
	pods      jotter[answer[blocking]]
	published jotter[time.Time]
}

// jotter is a map that is safe for concurrent use. Its zero value is empty.
type jotter[V any] struct {
	mu     sync.Mutex
	values map[string]V
}

func (j *jotter[V]) get(key string) (V, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	value, found := j.values[key]
	return value, found
}

func (j *jotter[V]) set(key string, value V) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.values == nil {
		j.values = map[string]V{}
	}
	j.values[key] = value
}

func (j *jotter[V]) drop(key string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.values, key)
}

// answer is something that cost a request, for one generation of a policy.
type answer[V any] struct {
	value      V
	at         time.Time
	generation int64
}

// answerLife is how long an answer is used, and so how often a closed gate is asked again.
const answerLife = 3 * time.Second

func (a answer[V]) fresh(now time.Time, generation int64) bool {
	age := now.Sub(a.at)
	return age >= 0 && age < answerLife && a.generation == generation
}
