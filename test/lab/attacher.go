package lab

import (
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	storageclient "k8s.io/client-go/kubernetes/typed/storage/v1"
	"k8s.io/client-go/tools/cache"
)

// attachVolumes is the controller half of the lab's CSI driver. Every guest always has the disk, like a LUN
// that is open to a whole rack, so only Kubernetes stands between the volume and a second writer.
func (l *Lab) attachVolumes() {
	storage := storageclient.NewForConfigOrDie(l.Config)
	serve := func(object any) {
		a := object.(*storagev1.VolumeAttachment)
		patch := func(text string, subresource ...string) {
			// What fails is tried again at the next resync.
			_, _ = storage.VolumeAttachments().Patch(l.life, a.Name, types.MergePatchType, []byte(text), metav1.PatchOptions{}, subresource...)
		}
		switch {
		case a.DeletionTimestamp != nil:
			patch(`{"metadata": {"finalizers": null}}`)
		case len(a.Finalizers) == 0:
			patch(`{"metadata": {"finalizers": ["lab.node-orchestrator.dev/attached"]}}`)
		case !a.Status.Attached:
			patch(`{"status": {"attached": true}}`, "status")
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(storage.RESTClient(), "volumeattachments", "", fields.Everything()),
		ObjectType:    &storagev1.VolumeAttachment{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: serve, UpdateFunc: func(_, object any) { serve(object) }},
		ResyncPeriod:  time.Second,
	})
	informer.RunWithContext(l.life)
}
