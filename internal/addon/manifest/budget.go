package manifest

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Limits on the rendering of one plan.
const (
	// MaxRendered bounds the text, and apart from that the objects that it parses to.
	MaxRendered = 8 << 20
	MaxObjects  = 2000
	MaxTime     = 30 * time.Second
)

// The errors of a Budget.
var (
	ErrSize = fmt.Errorf("the output is larger than the limit of %d MiB", MaxRendered>>20)
	ErrTime = fmt.Errorf("rendering took longer than the limit of %s", MaxTime)
)

// Budget holds one rendering to the limits.
type Budget struct {
	// Deadline may be put off by time that was not spent rendering.
	Deadline      time.Time
	size, objects int
}

// NewBudget starts the clock.
func NewBudget() *Budget { return &Budget{Deadline: time.Now().Add(MaxTime)} }

// Check fails once the time is up.
func (b *Budget) Check() error {
	if time.Now().After(b.Deadline) {
		return ErrTime
	}
	return nil
}

// Parse is the function Parse, within the budget.
func (b *Budget) Parse(first int, document string) ([]*unstructured.Unstructured, error) {
	if err := b.Check(); err != nil {
		return nil, err
	}
	objects, err := Parse(first, document)
	for _, object := range objects {
		b.size += weight(object.Object)
	}
	if b.size > MaxRendered {
		return nil, ErrSize
	}
	if b.objects += len(objects); b.objects > MaxObjects {
		return nil, fmt.Errorf("there are more than %d objects, which is the limit", MaxObjects)
	}
	return objects, err
}

// weight is about a value's length as JSON. A tiny value counts for more, as it does in memory.
func weight(value any) int {
	size := 8
	switch value := value.(type) {
	case string:
		size += len(value)
	case []any:
		for _, item := range value {
			size += weight(item)
		}
	case map[string]any:
		for key, item := range value {
			size += len(key) + weight(item)
		}
	}
	return size
}
