package sandbox

import (
	"slices"
	"testing"
)

func TestATestsFlagsReplaceTheCharts(t *testing.T) {
	chart := []string{"run", "--workflows=health,update", "--lease-duration=15s", "--log-level=info"}
	got := without(chart, []string{"--workflows=health", "--lease-duration", "30s"})
	if want := []string{"run", "--log-level=info"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
