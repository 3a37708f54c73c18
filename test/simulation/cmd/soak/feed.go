package main

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"node-orchestrator.dev/orchestrator/informers"
)

// What a feed sends in place of an encoded object.
const (
	listToken   = "list"
	eventToken  = "event"
	objectToken = "object"
)

// feed serves one watch to a real informer, with no socket. It is the client's
// transport and its codec at once, so that objects pass as pointers: encoding
// them would double the time of a run. The kind must be empty when the informer starts,
// and untrimmed, so that the informer begins with a list.
type feed struct {
	runtime.Serializer // nil, since nothing is encoded

	events chan watch.Event
	// These two belong to the goroutine that reads the watch.
	ctx     context.Context
	current watch.Event
}

// newCache returns an informer, and the channel on which to tell it of changes.
func newCache[T informers.Object](resource string, blank T, options informers.Options[T]) (*informers.Cache[T], chan<- watch.Event) {
	f := &feed{events: make(chan watch.Event, 4*atOnce)}
	// This fails for no input.
	client, _ := rest.NewRESTClient(&url.URL{Scheme: "http", Host: "127.0.0.1"}, "",
		rest.ClientContentConfig{GroupVersion: metav1.Unversioned, Negotiator: negotiator{f}}, nil, &http.Client{Transport: f})
	return informers.New(client, resource, blank, slog.New(slog.DiscardHandler), options), f.events
}

func (f *feed) RoundTrip(request *http.Request) (*http.Response, error) {
	reply := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}}
	if !request.URL.Query().Has("watch") {
		reply.Body = io.NopCloser(strings.NewReader(listToken))
		return reply, nil
	}
	f.ctx, reply.Body = request.Context(), io.NopCloser(f)
	return reply, nil
}

// Read yields one frame for each event.
func (f *feed) Read(frame []byte) (int, error) {
	select {
	case f.current = <-f.events:
		return copy(frame, eventToken), nil
	case <-f.ctx.Done():
		return 0, io.EOF
	}
}

func (f *feed) Decode(token []byte, _ *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	switch string(token) {
	case listToken:
		return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: "1"}}, nil, nil
	case eventToken:
		*into.(*metav1.WatchEvent) = metav1.WatchEvent{Type: string(f.current.Type), Object: runtime.RawExtension{Raw: []byte(objectToken)}}
		return into, nil, nil
	}
	return f.current.Object, nil, nil
}

type negotiator struct{ *feed }

func (n negotiator) Encoder(string, map[string]string) (runtime.Encoder, error) { return n.feed, nil }
func (n negotiator) Decoder(string, map[string]string) (runtime.Decoder, error) { return n.feed, nil }
func (negotiator) NewFrameReader(r io.ReadCloser) io.ReadCloser                 { return r }
func (negotiator) NewFrameWriter(w io.Writer) io.Writer                         { return w }

func (n negotiator) StreamDecoder(string, map[string]string) (runtime.Decoder, runtime.Serializer, runtime.Framer, error) {
	return n.feed, n.feed, n, nil
}
