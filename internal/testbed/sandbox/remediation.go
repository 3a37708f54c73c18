package sandbox

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
)

// RemediationClient is a typed client of FenceAgentsRemediations.
type RemediationClient = gentype.ClientWithList[*fencing.FenceAgentsRemediation, *fencing.FenceAgentsRemediationList]

// Remediations returns a new client for one namespace.
func (c *Clients) Remediations(namespace string) *RemediationClient {
	scheme := runtime.NewScheme()
	utilruntime.Must(fencing.AddToScheme(scheme))
	config := rest.CopyConfig(c.Config)
	config.APIPath, config.GroupVersion = "/apis", &fencing.GroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	utilruntime.Must(err) // the same configuration has already made the other clients
	return gentype.NewClientWithList("fenceagentsremediations", client, runtime.NewParameterCodec(scheme), namespace,
		func() *fencing.FenceAgentsRemediation { return &fencing.FenceAgentsRemediation{} },
		func() *fencing.FenceAgentsRemediationList { return &fencing.FenceAgentsRemediationList{} })
}
