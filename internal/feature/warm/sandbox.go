package warm

import "github.com/cordon/cordon/internal/core/host/supervisor"

// ErrCold is the error of a command that a warm sandbox cannot take. It needs a run of its own.
var ErrCold = supervisor.ErrCold
