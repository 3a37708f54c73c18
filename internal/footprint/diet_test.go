package footprint

import (
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestMemoryIsShedOnceAfterEachSpellOfWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, times := time.Now(), make(chan time.Duration, 100)
		d := NewDiet()
		d.shed = func() error { times <- time.Since(start); return nil }
		go d.Run(t.Context(), slog.New(slog.DiscardHandler))
		time.Sleep(time.Minute)
		for range 10 {
			time.Sleep(time.Second)
			d.Busy()
		}
		time.Sleep(time.Hour)
		want := []time.Duration{rest, 70*time.Second + rest}
		if got := []time.Duration{<-times, <-times}; !slices.Equal(got, want) || len(times) > 0 {
			t.Fatalf("shed after %v and %d times more, want %v", got, len(times), want)
		}
	})
}

func TestShed(t *testing.T) {
	if err := Shed(); err != nil {
		t.Fatal(err)
	}
}
