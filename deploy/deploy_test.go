// Package deploy_test checks what can be checked without a cluster. test/e2e/install does the rest.
package deploy_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox/binaries"
)

//go:generate go test -run TestManifests . -update

var update = flag.Bool("update", false, "rewrite the manifests")

func run(t *testing.T, tool string, args ...string) (string, error) {
	t.Helper()
	path, err := binaries.Tool(tool)
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(path, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+os.DevNull)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func render(t *testing.T, args ...string) (string, error) {
	t.Helper()
	return run(t, "helm", append([]string{"template", "node-orchestrator", ".", "--namespace=node-orchestrator"}, args...)...)
}

func TestManifestsAreTheChartsOutput(t *testing.T) {
	source := regexp.MustCompile(`(?m)^# Source: .*\n|^\n`)
	for file, args := range map[string][]string{
		"controller": {"--set=medik8sCRDs=false"},
		"agent":      {"--set=agent.enabled=true", "-s=templates/agent-rbac.yaml", "-s=templates/agent.yaml"},
		"addons":     {"--set=addons.enabled=true,addons.namespaces={default}", "-s=templates/addons-rbac.yaml", "-s=templates/addons.yaml"},
	} {
		out, err := render(t, args...)
		if err != nil {
			t.Fatal(err, out)
		}
		path, want := "manifests/"+file+".yaml", "# Generated from the chart by `make generate`. DO NOT EDIT.\n"+source.ReplaceAllString(out, "")
		generated(t, path, want)
	}
}

// A template can read no file that is hidden from Helm, as these are in crds/.
func TestManifestsOfMedik8sAreCopiesOfTheCRDs(t *testing.T) {
	paths, _ := filepath.Glob("crds/*.medik8s.io_*")
	if len(paths) == 0 {
		t.Fatal("there are no such CRDs")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		const header = "# Copied from crds/ by `make generate`. DO NOT EDIT.\n"
		generated(t, "medik8s/"+filepath.Base(path), header+strings.TrimPrefix(string(text), "---\n"))
	}
}

func generated(t *testing.T, path, want string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); string(got) != want {
		t.Errorf("deploy/%s is out of date (%v); run `make generate`", path, err)
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	for value, want := range map[string]string{
		"controller.replica=3":                                      "replica",
		"controller.workflows={addon}":                              "workflows",
		"controller.ports.metrics=80":                               "metrics",
		"controller.proxy.url=localhost:3128":                       "url",
		"controller.storage.type=nfs":                               "storage",
		"controller.secretNamespaces={Not_A_Name}":                  "secretNamespaces",
		"addons.enabled=true,addons.namespaces={node-orchestrator}": "could act as the account that fences",
	} {
		if out, err := render(t, "--set="+value); err == nil || !strings.Contains(out, want) {
			t.Errorf("%s: got %v, %.300s; want a refusal with %q", value, err, out, want)
		}
	}
}

func TestR16VolumeGroupIsLeftToAClusterThatAssignsIt(t *testing.T) {
	for arg, want := range map[string]string{
		"--set=controller.replicas=2":             "fsGroup: 65532",
		"--set=podSecurityContext.fsGroup=7":      "fsGroup: 7",
		"--api-versions=security.openshift.io/v1": "",
	} {
		out, err := render(t, "--set=controller.storage.type=claim", "-s=templates/controller.yaml", arg)
		if got := regexp.MustCompile(`fsGroup: \d+`).FindString(out); err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", arg, got, err, want)
		}
	}
}

// `helm upgrade --reuse-values` passes none of the values that the chart has gained since.
func TestNewerValuesMayBeAbsent(t *testing.T) {
	const absent = "--set=flowSchema=null,medik8sCRDs=null,podSecurityContext=null," +
		"controller.ports=null,controller.proxy=null,controller.authorities=null"
	hash := regexp.MustCompile(`config-hash: \w+`)
	want, _ := render(t)
	if got, err := render(t, absent); err != nil || hash.ReplaceAllString(got, "") != hash.ReplaceAllString(want, "") {
		t.Errorf("without them the chart differs: %v, %.300s", err, got)
	}
}

func TestOnlyAChangeOfConfigurationChangesTheHash(t *testing.T) {
	hash := func(value string) string {
		out, err := render(t, "--set="+value, "-s=templates/controller.yaml")
		if err != nil {
			t.Fatal(err, out)
		}
		return regexp.MustCompile(`config-hash: \w+`).FindString(out)
	}
	base := hash("controller.replicas=2")
	if base == "" || hash("controller.replicas=3") != base || hash("controller.secretNamespaces={bmc}") == base {
		t.Errorf("the hash %q must follow the configuration, and not the number of replicas", base)
	}
}

func TestAlertRules(t *testing.T) {
	if out, err := run(t, "promtool", "test", "rules", "monitoring/alerts_test.yaml"); err != nil {
		t.Fatal(err, out)
	}
}

func TestEachAlertHasARunbook(t *testing.T) {
	alerts, err := os.ReadFile("monitoring/alerts.yaml")
	if err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile("../docs/runbooks.md")
	if err != nil {
		t.Fatal(err)
	}
	links := regexp.MustCompile(`runbook: docs/runbooks.md#(\S+)`).FindAllStringSubmatch(string(alerts), -1)
	if want := strings.Count(string(alerts), "- alert:"); len(links) != want || want == 0 {
		t.Errorf("%d alerts have %d runbooks", want, len(links))
	}
	for _, link := range links {
		if heading := "\n## " + strings.ReplaceAll(link[1], "-", " ") + "\n"; !strings.Contains(strings.ToLower(string(page)), heading) {
			t.Errorf("docs/runbooks.md lacks the heading %q", heading)
		}
	}
}
