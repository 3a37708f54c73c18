package render

import (
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"node-orchestrator.dev/orchestrator/internal/addon/manifest"
	"node-orchestrator.dev/orchestrator/internal/addon/pack"
)

// MaxPipeFile bounds a file that a Pipe copies, as the API server bounds a Secret.
const MaxPipeFile = 1 << 20

func pipeName(instance string, at Position, key string) string {
	parts := []string{instance, at.Plan, at.Phase, at.Step, at.Task, key}
	for i, part := range parts {
		parts[i] = strings.Map(func(r rune) rune {
			if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
				return r
			}
			return -1
		}, strings.ToLower(part))
	}
	return strings.Join(parts, ".")
}

func (p *pass) pipe(task *Task) (*Pipe, error) {
	pod, err := p.single(task.Spec.Pod, &task.Position, "Pod", func(pod *unstructured.Unstructured) error {
		manifest.Set(pod.Object, pipeName(p.instance.Name, task.Position, "pipepod"), "metadata", "name")
		manifest.Set(pod.Object, "true", "metadata", "annotations", PipePodAnnotation)
		return addWaiter(manifest.PodSpec(pod), task.Spec.Pipe)
	})
	if err != nil {
		return nil, err
	}
	pipe := &Pipe{Pod: pod}
	for _, file := range task.Spec.Pipe {
		object := newObject("v1", file.Kind, p.pipes[file.Key])
		if len(validation.IsDNS1123Subdomain(object.GetName())) > 0 {
			return nil, fmt.Errorf("task %s: pipe key %s gives the name %q, which is not valid", task.Task, file.Key, object.GetName())
		}
		if slices.ContainsFunc(pipe.Files, func(other PipeFile) bool { return manifest.KeyOf(other.Object) == manifest.KeyOf(object) }) {
			return nil, fmt.Errorf("task %s: pipe key %s gives the name %s, as another key does", task.Task, file.Key, object.GetName())
		}
		pipe.Files = append(pipe.Files, PipeFile{file, object})
	}
	return pipe, nil
}

// addWaiter adds the container that keeps the init container's files within reach.
func addWaiter(spec map[string]any, files []pack.PipeFile) error {
	inits := manifest.Maps(spec, "initContainers")
	if len(inits) != 1 || len(manifest.Maps(spec, "containers")) > 0 {
		return errors.New("a Pipe's pod must have one init container and no containers")
	}
	volumes := slices.DeleteFunc(manifest.Maps(spec, "volumes"), func(volume map[string]any) bool { return volume["emptyDir"] == nil })
	if len(volumes) != 1 {
		return errors.New("a Pipe's pod must have one emptyDir volume")
	}
	volume, _ := volumes[0]["name"].(string)
	mounts := slices.DeleteFunc(manifest.Maps(inits[0], "volumeMounts"), func(mount map[string]any) bool { return mount["name"] != volume })
	if len(mounts) == 0 {
		return errors.New("the init container of a Pipe's pod must mount its emptyDir")
	}
	for _, file := range files {
		holds := func(mount map[string]any) bool {
			dir, _ := mount["mountPath"].(string)
			return strings.HasPrefix(path.Clean(file.Path()), strings.TrimSuffix(path.Clean(dir), "/")+"/")
		}
		if !slices.ContainsFunc(mounts, holds) {
			return fmt.Errorf("the file %s of pipe key %s is not in the pod's emptyDir", file.Path(), file.Key)
		}
	}
	var shared []any
	for _, mount := range mounts {
		shared = append(shared, mount)
	}
	waiter := map[string]any{
		"name": PipeContainer, "image": "busybox", "command": []any{"/bin/sh", "-c"}, "args": []any{"sleep infinity"}, "volumeMounts": shared,
	}
	// With the init container's user it can read the files, and it passes the same admission.
	if security := inits[0]["securityContext"]; security != nil {
		waiter["securityContext"] = security
	}
	spec["containers"] = []any{waiter}
	if spec["restartPolicy"] == nil {
		spec["restartPolicy"] = "OnFailure"
	}
	return nil
}

// Store returns the Secret or ConfigMap that holds the file's content.
func (f PipeFile) Store(content []byte) (*unstructured.Unstructured, error) {
	if len(content) > MaxPipeFile {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", f.Path(), MaxPipeFile>>20)
	}
	object := f.Object.DeepCopy()
	put := func(key, value string, binary bool) {
		field := "data"
		if f.Kind == "ConfigMap" && binary {
			field = "binaryData"
		}
		if f.Kind == "Secret" || binary {
			value = base64.StdEncoding.EncodeToString([]byte(value))
		}
		manifest.Set(object.Object, value, field, key)
	}
	if f.File != "" {
		put(path.Base(f.File), string(content), true)
		return object, nil
	}
	for i, line := range strings.Split(strings.TrimPrefix(string(content), "\ufeff"), "\n") {
		line = strings.TrimLeft(strings.TrimSuffix(line, "\r"), " \t")
		if line == "" || line[0] == '#' {
			continue
		}
		key, value, found := strings.Cut(line, "=")
		if !found || len(validation.IsConfigMapKey(key)) > 0 || !utf8.ValidString(value) {
			return nil, fmt.Errorf("%s:%d: the line is not KEY=VALUE in UTF-8", f.EnvFile, i+1)
		}
		put(key, value, false)
	}
	return object, nil
}
