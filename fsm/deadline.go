package fsm

import "time"

// Deadline is a time to wait for, stored with the length of the wait so that a
// clock that was set back, or another replica's clock, cannot stretch it.
// The zero value has passed.
type Deadline struct {
	At   time.Time     `json:"at"`
	Span time.Duration `json:"span"`
}

// After returns the deadline that lies span after now.
func After(now time.Time, span time.Duration) Deadline {
	return Deadline{At: now.Add(span), Span: span}
}

// Remaining is the time left: never negative, and never more than the span.
func (d Deadline) Remaining(now time.Time) time.Duration {
	return max(0, min(d.At.Sub(now), d.Span))
}

// Clamp moves a deadline that lies further ahead than its span. A machine must
// store the result, or it would wait until the clock has caught up.
func (d Deadline) Clamp(now time.Time) (clamped Deadline, moved bool) {
	if d.At.Sub(now) > d.Span {
		return After(now, d.Span), true
	}
	return d, false
}
