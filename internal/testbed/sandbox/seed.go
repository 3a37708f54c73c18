package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"path"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
)

// etcd refuses a transaction of more than 128 operations or 1.5 MiB.
const maxOperations, maxTransactionBytes = 128, 1 << 20

// seededWaits is how many times Patience the API server gets. It reads all of the seed before it is ready.
const seededWaits = 5

type etcdOperation struct {
	Put struct {
		Key   []byte `json:"key"`
		Value []byte `json:"value"`
	} `json:"requestPut"`
}

// seed stores objects as the API server would, through etcd's HTTP gateway.
func seed(ctx context.Context, etcd string, objects iter.Seq[metav1.Object]) error {
	var (
		senders errgroup.Group
		batch   []etcdOperation
		size    int
	)
	senders.SetLimit(4)
	flush := func() {
		full := batch
		batch, size = nil, 0
		senders.Go(func() error { return transact(ctx, etcd, full) })
	}
	for object := range objects {
		object.SetUID(uuid.NewUUID())
		object.SetCreationTimestamp(metav1.Now())
		resource, value, err := storedForm(object)
		if err != nil {
			_ = senders.Wait() // This error comes first.
			return err
		}
		var op etcdOperation
		op.Put.Key, op.Put.Value = []byte(path.Join("/registry", resource, object.GetNamespace(), object.GetName())), value
		if batch, size = append(batch, op), size+len(value); len(batch) == maxOperations || size > maxTransactionBytes {
			flush()
		}
	}
	flush()
	return senders.Wait()
}

// storedForm returns the folder in which the API server keeps an object, and its bytes there.
func storedForm(object metav1.Object) (resource string, value []byte, err error) {
	var envelope runtime.Unknown
	switch object := object.(type) {
	case *corev1.Node:
		resource, envelope.APIVersion, envelope.Kind = "minions", "v1", "Node"
		envelope.Raw, err = object.Marshal()
	case *corev1.Pod:
		resource, envelope.APIVersion, envelope.Kind = "pods", "v1", "Pod"
		envelope.Raw, err = object.Marshal()
	case *coordinationv1.Lease:
		resource, envelope.APIVersion, envelope.Kind = "leases", coordinationv1.SchemeGroupVersion.String(), "Lease"
		envelope.Raw, err = object.Marshal()
	case *fencing.FenceAgentsRemediation:
		object.APIVersion, object.Kind, object.Generation = fencing.GroupVersion.String(), "FenceAgentsRemediation", 1
		value, err = json.Marshal(object)
		return fencing.GroupVersion.Group + "/fenceagentsremediations", value, err
	default:
		err = fmt.Errorf("a %T cannot be seeded", object)
	}
	if err != nil {
		return "", nil, err
	}
	value, err = envelope.Marshal()
	return resource, append([]byte("k8s\x00"), value...), err
}

func transact(ctx context.Context, etcd string, operations []etcdOperation) error {
	body, err := json.Marshal(map[string][]etcdOperation{"success": operations})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, etcd+"/v3/kv/txn", bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, answer)
	}
	return err
}
