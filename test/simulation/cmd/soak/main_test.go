package main

import (
	"io"
	"strings"
	"testing"
)

// Only a full run says anything about growth. This one shows that the wiring still works.
func TestAShortRunEnds(t *testing.T) {
	result, err := soak(t.Context(), 25, io.Discard, "")
	if err != nil || result.Remediations != 25 || len(result.Samples) != samples {
		t.Fatalf("got %+v and %v", result, err)
	}
}

func TestGrowthInTheSecondHalfFails(t *testing.T) {
	level := sample{HeapBytes: 4 << 20, Goroutines: 50, FileBytes: 8 << 20}
	for want, grow := range map[string]func(*sample){
		"":           func(s *sample) { s.HeapBytes += heapSlack },
		"heap":       func(s *sample) { s.HeapBytes += heapSlack + 1 },
		"goroutines": func(s *sample) { s.Goroutines += goroutineSlack + 1 },
		"file":       func(s *sample) { s.FileBytes += fileSlack + 1 },
	} {
		r := report{Samples: []sample{{}, level, level, level}}
		grow(&r.Samples[3])
		if err := r.growth(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("growth of %q gave %v", want, err)
		}
	}
}
