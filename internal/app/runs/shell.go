package runs

import (
	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/core/host/supervisor"
)

// Shell returns the command of `cordon shell`: an interactive shell whose changes are all saved, unless undo is off.
func Shell(request settings.Request) (*cordon.Cmd, error) {
	policy, err := request.ForShell().Policy()
	if err != nil {
		return nil, err
	}
	cmd := policy.Command(supervisor.ShellArgv("")[0])
	cmd.Undoable = settings.UndoIsOn(policy)
	return cmd, nil
}
