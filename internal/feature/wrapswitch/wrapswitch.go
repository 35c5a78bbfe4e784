// Package wrapswitch stores what `cordon on` and `cordon off` have set: whether the calls of an installed agent
// run in a sandbox. Set writes the switch, and Get reads it.
package wrapswitch

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// storeDir is in the state directory. Its last name is the format's version.
const storeDir = "switch/v1"

// Everywhere stands in for a workspace, and means all of them.
const Everywhere = ""

func fileName(workspace string) string {
	if workspace == Everywhere {
		return "all"
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(workspace)))
}

// Set stores config.SwitchOn or config.SwitchOff for a workspace. For Everywhere, it also forgets what was set
// for single workspaces.
func Set(host config.Host, workspace string, state config.SwitchState) error {
	if host.StateDir() == "" {
		return errors.New("set HOME or XDG_STATE_HOME to say where that is kept")
	}
	dir := hostfs.Resolve(path.Join(host.StateDir(), storeDir)).Path
	unlock, err := hostfs.Lock(dir)
	if err != nil {
		return err
	}
	defer unlock()
	entries, _, _ := hostfs.List(dir, 0)
	for _, entry := range entries {
		if workspace == Everywhere && len(entry.Name()) == 2*sha256.Size {
			err = errors.Join(err, hostfs.RemoveAll(path.Join(dir, entry.Name())))
		}
	}
	return errors.Join(err, hostfs.WriteState(path.Join(dir, fileName(workspace)), []byte(state+"\n")))
}

// Get returns the state that holds in a workspace. "On" also holds in the subfolders of the workspace that it was
// set for, because a command can make a subfolder a workspace of its own.
func Get(host config.Host, workspace string) config.SwitchState {
	if host.StateDir() == "" {
		return config.SwitchUnset
	}
	stateOf := func(dir string) config.SwitchState {
		data, _ := hostfs.ReadFile(path.Join(host.StateDir(), storeDir, fileName(dir)), 16)
		return config.SwitchState(strings.TrimSpace(string(data)))
	}
	if own := stateOf(workspace); own != config.SwitchUnset {
		return own
	}
	general := stateOf(Everywhere)
	for dir := workspace; general != config.SwitchOn && len(dir) > 1; {
		dir = path.Dir(dir)
		if stateOf(dir) == config.SwitchOn {
			return config.SwitchOn
		}
	}
	return general
}
