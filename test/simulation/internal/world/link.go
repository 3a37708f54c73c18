package world

import "time"

// Link models the health workflow's probe of the API server.
type Link struct {
	process *Process
	broken  bool
	// Ended is when the last outage ended, or zero.
	Ended time.Duration
}

// NewLink starts probing, and calls wake at the end of each outage.
func (p *Process) NewLink(wake func()) *Link {
	l, freezes := &Link{process: p}, p.Freezes
	var probe func()
	probe = func() {
		was := l.broken || freezes != p.Freezes
		if l.broken, freezes = !p.reachable(), p.Freezes; was && !l.broken {
			l.Ended = p.World.now
			wake()
		}
		p.After(leaseRenewal, probe)
	}
	probe()
	return l
}

// Outage says whether the link is broken, and when, by the process's clock, it last came back.
func (l *Link) Outage() (now bool, ended time.Time) {
	if l.Ended != 0 {
		ended = l.process.Now().Add(l.Ended - l.process.World.now)
	}
	return l.broken, ended
}
