package doctor

import (
	"errors"
	"os"
	"slices"

	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/feature/inspect"
)

// trial runs a command that does nothing, which finds whatever a forecast cannot, such as a full disk. forecast is the
// config's, and has no problem.
func (e *exam) trial(c *config.Config, forecast *inspect.Inspection) {
	if !slices.Contains(quickBackends, forecast.Backend) {
		// Another backend may need minutes and a network. A run with no walls needs the same of the state directory.
		var err error
		c, err = c.WithSettings([]config.Setting{{Key: policy.Backend.String(), Values: []string{policy.None}}})
		if err != nil || len(assemble.Inspect(c).Problems) > 0 {
			return
		}
	}
	result, warnings, err := runNothing(c)
	switch {
	case err != nil:
		e.add("run", Problem, "%v", err)
	case result.ExitCode != 0:
		e.add("run", Problem, "a command that does nothing exited %d; see why with `cordon run -c :`", result.ExitCode)
	case result.Record == "" && c.Host.StateDir() != "":
		e.add("run", Problem, "runs cannot be recorded or undone; make %s writable, free its disk, "+
			"or set XDG_STATE_HOME", c.Host.StateDir())
	case slices.Contains(quickBackends, forecast.Backend):
		e.add("run", OK, "a command runs here")
	}
	// A run may have finished the work of a killed one, which is told only once.
	for _, block := range result.Blocks {
		e.add("run", Note, "blocked: %s: %s (%s)", block.Category, block.What, block.Hint)
	}
	for _, warning := range warnings {
		if !slices.Contains(forecast.Warnings, warning) && slices.Contains(quickBackends, forecast.Backend) {
			e.add("run", Note, "%s", warning)
		}
	}
}

func runNothing(c *config.Config) (result supervisor.Result, warnings []string, err error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0) //nolint:forbidigo // a fixed path
	if err != nil {
		return result, nil, err
	}
	defer null.Close()
	fd := int(null.Fd())
	result, err = assemble.Supervisor().Complete(supervisor.Request{
		Config: c, Purpose: supervisor.Housekeeping, Argv: []string{"/bin/sh", "-c", ":"}, IsScript: true,
		Streams:   [3]int{fd, fd, fd},
		OnBlock:   func(supervisor.Block) {},
		OnWarning: func(warning string) { warnings = append(warnings, warning) },
	})
	return result, warnings, errors.Join(err, result.Err)
}
