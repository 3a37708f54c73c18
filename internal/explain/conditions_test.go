package explain

import "testing"

func TestASilentKubeletIsOneCondition(t *testing.T) {
	for seen, want := range map[string]string{
		"Ready=Unknown since 1, MemoryPressure=Unknown since 1, DiskPressure=True since 0, PIDPressure=Unknown since 1": "Ready=Unknown since 1, DiskPressure=True since 0",
		"Ready=True since 1, MemoryPressure=Unknown since 2":                                                            "Ready=True since 1, MemoryPressure=Unknown since 2",
	} {
		if got := telling(seen); got != want {
			t.Errorf("%s became %s, want %s", seen, got, want)
		}
	}
}
