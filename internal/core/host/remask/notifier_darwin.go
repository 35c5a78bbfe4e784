package remask

import (
	"context"
	"time"
)

// notifier watches nothing here, so every folder is polled.
type notifier struct{ ctx context.Context }

func newNotifier(ctx context.Context) *notifier { return &notifier{ctx} }

func (*notifier) add(int, int) int { return 0 }

func (*notifier) remove(int) {}

func (n *notifier) read(patience time.Duration, _ func(event)) {
	select {
	case <-n.ctx.Done():
	case <-time.After(patience):
	}
}

func (*notifier) close() {}
