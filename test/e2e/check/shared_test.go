//go:build shareddata

package check_test

import (
	"os"
	"path/filepath"
	"testing"
)

// TestSharedSamples compares our verdict on the peers' samples with the API server's.
// They name addresses that are not ours, so they meet no controller and are not stored.
func TestSharedSamples(t *testing.T) {
	names, _ := filepath.Glob(filepath.Join(os.Getenv("SHARED_DIR"), "data", "fencing", "*", "samples", "*.yaml"))
	l, verdicts := newLab(t), map[bool]int{}
	for _, name := range names {
		text, err := os.ReadFile(name)
		must(t, err)
		_, _, refused := l.try(t.Context(), t, string(text))
		verdicts[refused == nil]++
		if report := l.report(t, "", "-f", name); report.Checked != 1 || (report.Errors > 0) != (refused != nil) {
			t.Errorf("%s: the API server says %v, and we say %+v", name, refused, report)
		}
	}
	if verdicts[true] == 0 || verdicts[false] == 0 {
		t.Errorf("want samples of both sorts; accepted or not: %v", verdicts)
	}
}
