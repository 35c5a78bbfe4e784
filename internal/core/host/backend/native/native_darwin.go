package native

import (
	"errors"

	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/layout"
)

// Start always fails.
func (Backend) Start(*layout.Plan) (*initproc.Process, error) {
	return nil, errors.New("the native backend is for Linux")
}

// Diagnose has nothing to add.
func (Backend) Diagnose(cause error) error { return cause }

// Describe has nothing to say of a backend that cannot start.
func (Backend) Describe() []string { return nil }
