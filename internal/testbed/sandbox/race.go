package sandbox

import "os"

// raceDetector has replicas and agents built with the race detector. `make test` sets it.
// The tests that drive them go without, which saves a third of the processor's time.
func raceDetector() bool { return os.Getenv("SANDBOX_RACE") == "1" }
