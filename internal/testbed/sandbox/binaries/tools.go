package binaries

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Tool returns the path of helm, promtool or the kubelet, which hack/tool installs if need be.
func Tool(name string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	var path []byte
	err = Locked(filepath.Join(root, ".cache", "tools"), func() (err error) {
		cmd := exec.Command(filepath.Join(root, "hack", "tool"), name)
		cmd.Stderr = os.Stderr
		path, err = cmd.Output()
		return err
	})
	if err != nil {
		return "", fmt.Errorf("hack/tool %s: %w", name, err)
	}
	return strings.TrimSpace(string(path)), nil
}
