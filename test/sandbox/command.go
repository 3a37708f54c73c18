package sandbox

// Binary is the program that the replica runs, which has the other commands too.
func (r *Replica) Binary() string { return r.binary }
